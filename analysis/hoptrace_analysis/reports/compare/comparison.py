"""Compares two versions or two periods, for the whole run, each agent and each handoff."""

import math
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import polars as pl

from hoptrace_analysis.formatting.humanize import duration, money, plural
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.compare import bill_text, change_text, samples
from hoptrace_analysis.reports.compare.changes import SIGNIFICANT, changes
from hoptrace_analysis.reports.compare.cohorts import MAX_UNCOVERED, Cohort, Cohorts, choose_cohorts
from hoptrace_analysis.reports.compare.cost_split import PARTS, bill, cost_split
from hoptrace_analysis.reports.compare.streams import query_usage
from hoptrace_analysis.reports.filters import Filter, Where
from hoptrace_analysis.reports.record import INTERNAL, Record
from hoptrace_analysis.reports.scope import TimeSpec, as_filter, parse_time_ns

# The summary names a cause if it accounts for at least this share of an agent's change.
_MIN_CAUSE_SHARE = 0.2
# It blames the mix of runs if the agents' own changes are below this share of the run's.
_MAX_OWN_SHARE = 0.2
# It points out periods whose lengths differ by more than this share.
_MAX_LENGTH_DIFFERENCE = 0.01


@dataclass(frozen=True, slots=True)
class Comparison(Record):
    """The result of a comparison.

    `before` and `after` describe the two sets of runs, and `summary` gives the result in words. The
    figures in `changes` and `cost_split` are means over the runs that their subject is in, and
    those in `bill` are totals.
    """

    before: str
    after: str
    runs_before: int
    runs_after: int
    summary: str
    changes: pl.DataFrame
    cost_split: pl.DataFrame
    bill: pl.DataFrame
    cohorts: Cohorts = field(metadata=INTERNAL, repr=False)


def compare(
    query: Query,
    before: Cohort | None = None,
    after: Cohort | None = None,
    *,
    agent: str | None = None,
    since: TimeSpec | None = None,
    until: TimeSpec | None = None,
    where: Where | Filter | None = None,
) -> Comparison:
    cohorts = choose_cohorts(query, before, after, agent, since, until, as_filter(query, where))
    return compare_cohorts(query, cohorts, measure_handoffs(query, cohorts))


def measure_handoffs(query: Query, cohorts: Cohorts) -> list[samples.Metric]:
    return samples.measure_cohorts(query, cohorts, samples.count_runs(query, cohorts), ("handoff",))


def compare_cohorts(
    query: Query, cohorts: Cohorts, handoffs: list[samples.Metric] | None
) -> Comparison:
    """Compare two cohorts. Handoffs are slow to measure, so a page may at first do without."""
    run_counts = samples.count_runs(query, cohorts)
    measures = samples.measure_cohorts(query, cohorts, run_counts)
    usage, agent_runs = query_usage(query, cohorts), samples.agent_runs(measures)
    change_rows = changes([*measures, *(handoffs or [])], later=("handoff",))
    split = cost_split(usage, agent_runs, run_counts)
    totals = bill(usage, agent_runs, run_counts)
    summary, has_cause = _summarise(change_rows, split, totals)
    verdicts = change_rows["verdict"]
    if handoffs is not None and verdicts[0] == "unclear" and not verdicts.is_in(SIGNIFICANT).any():
        summary += " No other change per run is clear either."
    if cohorts.periods:
        summary = f"{bill_text.summarise(totals)}{_period_notes(query, cohorts)} {summary}"
    elif not has_cause:
        # Two versions rarely had the same traffic, so their totals say less than their mean runs.
        summary += f" {bill_text.summarise(totals)}"
    return Comparison(
        cohorts.before, cohorts.after, *run_counts, summary, change_rows, split, totals, cohorts
    )


def as_table(report: Comparison) -> pl.DataFrame:
    """Return the changes for a CSV, with the cost split and the bill beside each cost."""
    level = pl.when(pl.col("agent").is_null()).then(pl.lit("run")).otherwise(pl.lit("agent"))
    totals = bill_text.flatten(report.bill).select(
        "agent", pl.col("^.*_usd$", "models").name.prefix("bill_")
    )
    table, keys = report.changes, ["level", "agent", "metric"]
    for frame in (report.cost_split.drop("change_usd"), totals):
        costs = frame.with_columns(level=level, metric=pl.lit("cost_usd"))
        table = table.join(costs, keys, "left", nulls_equal=True, maintain_order="left")
    return table


def _period_notes(query: Query, cohorts: Cohorts) -> str:
    """Point out what would make the totals of two periods differ if nothing had changed."""
    specs = (cohorts.pinned[name].split("..") for name in ("before", "after"))
    bounds = [(parse_time_ns(since), parse_time_ns(until)) for since, until in specs]
    start, end = min(bounds)
    if not start:
        return ""
    notes = ""
    now = parse_time_ns(timedelta(0))  # A period that has yet to end is as long as it has run.
    before, after = (
        ((now if since < now < until else until) - since) / 1e9 for since, until in bounds
    )
    if not math.isclose(before, after, rel_tol=_MAX_LENGTH_DIFFERENCE):
        notes += f" The periods differ in length: {duration(before)}, then {duration(after)}."
    first_ns = query("select min(run_start_ns) from internal.runs", {}).item()
    if first_ns - start > MAX_UNCOVERED * (end - start):
        notes += " The store has only a part of the earlier period."
    return notes


def _is_due_to_mix(change_rows: pl.DataFrame) -> bool:
    """Whether the agents' own costs per run explain none of the change in the run's."""
    run_change = change_rows.row(0, named=True)["change"]
    own = change_rows.filter(level="agent", metric="cost_usd")
    if own["change"].has_nulls() or own["verdict"].is_in(SIGNIFICANT).any():
        return False
    return bool(own["change"].abs().sum() < _MAX_OWN_SHARE * abs(run_change))


def _summarise(
    change_rows: pl.DataFrame, split: pl.DataFrame, totals: pl.DataFrame
) -> tuple[str, bool]:
    """Describe the changes per run, and say whether that names a change in an agent's cost."""
    cost = change_rows.row(0, named=True)
    significant = change_rows.filter(pl.col("verdict").is_in(SIGNIFICANT))
    sentences = [_describe_run_cost(cost)]
    if cost["verdict"] in SIGNIFICANT and _is_due_to_mix(change_rows):
        sentences.append(
            "That is because the mix of runs changed: no agent's own cost clearly did."
        )
    changed_agents = significant.filter(level="agent", metric="cost_usd")
    if cost["verdict"] in SIGNIFICANT:
        changed_agents = changed_agents.filter(verdict=cost["verdict"])
    if changed_agents.height:
        largest = changed_agents.row(0, named=True)
        agent_split, agent_bill = (
            frame.filter(agent=largest["agent"]).row(0, named=True) for frame in (split, totals)
        )
        sentences.append(_describe_agent_cost(largest, agent_split, agent_bill))
    others = significant.filter(pl.col("metric") != "cost_usd", pl.col("level") != "handoff")
    others = others if others.height else significant.filter(pl.col("metric") != "cost_usd")
    for verdict in SIGNIFICANT:
        if names := [_describe_metric(row) for row in others.filter(verdict=verdict).to_dicts()]:
            more = f", and {len(names) - 3} more" if len(names) > 3 else ""
            sentences.append(f"{verdict.capitalize()}: {', '.join(names[:3])}{more}.")
    return " ".join(sentences), not changed_agents.is_empty()


def _describe_run_cost(cost: dict[str, Any]) -> str:
    before, after = (
        money(cost[cohort], cost[f"unpriced_{cohort}"]) for cohort in ("before", "after")
    )
    if cost["verdict"] == "unpriced":
        unpriced = plural(cost["unpriced_before"] + cost["unpriced_after"], "unpriced call")
        return (
            f"The change in cost is unknown because of {unpriced}: {before} per run, then {after}."
        )
    if cost["verdict"] == "too few runs":
        return f"There are too few runs to rule out chance: {before} per run, then {after}."
    if cost["verdict"] == "unclear":
        is_exact = cost["low"] == cost["high"]
        uncertainty = "" if is_exact else f"; the change may be {change_text.format_interval(cost)}"
        return f"Cost per run did not clearly change: {before}, then {after}{uncertainty}."
    direction = "rose" if cost["verdict"] == "worse" else "fell"
    size = f" {change_text.format_relative(cost)[1:]}" if cost["relative"] else ""
    # If only the higher cost leaves out unpriced calls, the true change can only be larger.
    lower, higher = ("before", "after") if direction == "rose" else ("after", "before")
    if cost[f"unpriced_{higher}"] and not cost[f"unpriced_{lower}"]:
        size = f" at least {money(abs(cost['change']))}"
    return f"Cost per run {direction}{size}, from {before} to {after}."


def _describe_agent_cost(cost: dict[str, Any], split: dict[str, Any], total: dict[str, Any]) -> str:
    is_model = abs(total["model_usd"]) > abs(total["price_usd"])
    price = bill_text.part_name(total, "model_usd") if is_model else "price"
    names = PARTS | {"price_usd": price}
    parts = sorted(PARTS, key=lambda part: -split[part] / cost["change"])
    causes = [names[part] for part in parts if split[part] / cost["change"] >= _MIN_CAUSE_SHARE]
    reason = f", mostly due to {' and '.join(causes[:2])}" if causes else ""
    if 0 in (cost["before"], cost["after"]):
        reason = (
            ", since it now costs nothing" if cost["before"] else ", since it cost nothing before"
        )
    size = change_text.format_change("cost_usd", cost["change"])
    return f"The largest clear change in cost is {cost['agent']}'s, {size} per run{reason}."


def _describe_metric(row: dict[str, Any]) -> str:
    subject = "the run" if row["level"] == "run" else row["subject"]
    return f"{subject}'s {change_text.metric_name(row)}"

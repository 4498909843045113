"""Compares two versions or two periods, for the whole run, each agent and each handoff."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from hoptrace_analysis.formatting.humanize import money, plural
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.compare import change_text, samples
from hoptrace_analysis.reports.compare.changes import SIGNIFICANT, changes
from hoptrace_analysis.reports.compare.cohorts import Cohort, choose_cohorts
from hoptrace_analysis.reports.compare.cost_split import PARTS, cost_split
from hoptrace_analysis.reports.filters import Filter, Where
from hoptrace_analysis.reports.record import Record
from hoptrace_analysis.reports.scope import TimeSpec, as_filter

# The summary names a cause if it accounts for at least this share of an agent's change.
_MIN_CAUSE_SHARE = 0.2


@dataclass(frozen=True, slots=True)
class Comparison(Record):
    """The result of a comparison.

    `before` and `after` describe the two sets of runs, and `summary` gives the result in words. The
    figures in `changes` and `cost_split` are means per run.
    """

    before: str
    after: str
    runs_before: int
    runs_after: int
    summary: str
    changes: pl.DataFrame
    cost_split: pl.DataFrame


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
    run_counts = samples.count_runs(query, cohorts)
    change_rows = changes(samples.measure_cohorts(query, cohorts, run_counts))
    split = cost_split(query, cohorts, run_counts)
    return Comparison(
        cohorts.before,
        cohorts.after,
        *run_counts,
        _summarise(change_rows, split),
        change_rows,
        split,
    )


def _summarise(change_rows: pl.DataFrame, split: pl.DataFrame) -> str:
    cost = change_rows.row(0, named=True)
    significant = change_rows.filter(pl.col("verdict").is_in(SIGNIFICANT))
    sentences = [_describe_run_cost(cost)]
    changed_agents = significant.filter(level="agent", metric="cost_usd")
    if cost["verdict"] in SIGNIFICANT:
        changed_agents = changed_agents.filter(verdict=cost["verdict"])
    if changed_agents.height:
        largest = changed_agents.row(0, named=True)
        sentences.append(
            _describe_agent_cost(largest, split.filter(agent=largest["agent"]).row(0, named=True))
        )
    others = significant.filter(pl.col("metric") != "cost_usd", pl.col("level") != "handoff")
    others = others if others.height else significant.filter(pl.col("metric") != "cost_usd")
    for verdict in SIGNIFICANT:
        if names := [_describe_metric(row) for row in others.filter(verdict=verdict).to_dicts()]:
            more = f", and {len(names) - 3} more" if len(names) > 3 else ""
            sentences.append(f"{verdict.capitalize()}: {', '.join(names[:3])}{more}.")
    if significant.is_empty() and cost["verdict"] == "unclear":
        sentences.append("No other change is clear either.")
    return " ".join(sentences)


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
    qualifier = " at least" if None in (cost["low"], cost["high"]) else ""
    size = f"{qualifier} {change_text.format_relative(cost)[1:]}" if cost["relative"] else ""
    return f"Cost per run {direction}{size}, from {before} to {after}."


def _describe_agent_cost(cost: dict[str, Any], split: dict[str, Any]) -> str:
    parts = sorted(PARTS, key=lambda part: -split[part] / cost["change"])
    causes = [PARTS[part] for part in parts if split[part] / cost["change"] >= _MIN_CAUSE_SHARE]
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

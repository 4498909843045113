"""Two versions or two periods, for the run as a whole, each agent and each handoff."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from hoptrace_analysis.formatting.humanize import money, plural
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.compare import change_text, samples
from hoptrace_analysis.reports.compare.changes import SIGNIFICANT, changes
from hoptrace_analysis.reports.compare.cohorts import Cohort, choose_cohorts
from hoptrace_analysis.reports.compare.cost_split import PARTS, cost_split
from hoptrace_analysis.reports.record import Record
from hoptrace_analysis.reports.scope import TimeSpec

# A cause is named in the summary if it made this much of an agent's change.
_NOTABLE = 0.2


@dataclass(frozen=True, slots=True)
class Comparison(Record):
    """What each side is, the answer in words, and the figures behind it, as means per run."""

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
) -> Comparison:
    sides = choose_cohorts(query, before, after, agent, since, until)
    runs = samples.sizes(query, sides)
    found = changes(samples.measures(query, sides, runs))
    split = cost_split(query, sides, runs)
    return Comparison(sides.before, sides.after, *runs, _summary(found, split), found, split)


def _summary(found: pl.DataFrame, split: pl.DataFrame) -> str:
    cost = found.row(0, named=True)
    clear = found.filter(pl.col("verdict").is_in(SIGNIFICANT))
    sentences = [_about_cost(cost)]
    movers = clear.filter(level="agent", metric="cost_usd")
    if cost["verdict"] in SIGNIFICANT:
        movers = movers.filter(verdict=cost["verdict"])
    if movers.height:
        mover = movers.row(0, named=True)
        sentences.append(_about_agent(mover, split.filter(agent=mover["agent"]).row(0, named=True)))
    others = clear.filter(pl.col("metric") != "cost_usd", pl.col("level") != "handoff")
    others = others if others.height else clear.filter(pl.col("metric") != "cost_usd")
    for verdict in SIGNIFICANT:
        if named := [_name(row) for row in others.filter(verdict=verdict).to_dicts()]:
            more = f", and {len(named) - 3} more" if len(named) > 3 else ""
            sentences.append(f"{verdict.capitalize()}: {', '.join(named[:3])}{more}.")
    if clear.is_empty() and cost["verdict"] == "unclear":
        sentences.append("No other change is clear either.")
    return " ".join(sentences)


def _about_cost(cost: dict[str, Any]) -> str:
    before, after = (money(cost[side], cost[f"unpriced_{side}"]) for side in ("before", "after"))
    if cost["verdict"] == "unpriced":
        unpriced = plural(cost["unpriced_before"] + cost["unpriced_after"], "unpriced call")
        return f"The change in cost is unknown, with {unpriced}: {before} a run, then {after}."
    if cost["verdict"] == "too few runs":
        return f"There are too few runs to tell a change from chance: {before} a run, then {after}."
    if cost["verdict"] == "unclear":
        is_exact = cost["low"] == cost["high"]
        doubt = "" if is_exact else f"; the change may be {change_text.interval(cost)}"
        return f"Cost per run did not clearly change: {before}, then {after}{doubt}."
    way = "rose" if cost["verdict"] == "worse" else "fell"
    least = " at least" if None in (cost["low"], cost["high"]) else ""
    size = f"{least} {change_text.relative(cost)[1:]}" if cost["relative"] else ""
    return f"Cost per run {way}{size}, from {before} to {after}."


def _about_agent(cost: dict[str, Any], split: dict[str, Any]) -> str:
    parts = sorted(PARTS, key=lambda part: -split[part] / cost["change"])
    causes = [PARTS[part] for part in parts if split[part] / cost["change"] >= _NOTABLE]
    why = f", mostly through {' and '.join(causes[:2])}" if causes else ""
    if 0 in (cost["before"], cost["after"]):
        why = ", since it now costs nothing" if cost["before"] else ", since it cost nothing before"
    size = change_text.change("cost_usd", cost["change"])
    return f"The largest clear change in cost is {cost['agent']}'s, {size} a run{why}."


def _name(row: dict[str, Any]) -> str:
    whose = "the run" if row["level"] == "run" else row["subject"]
    return f"{whose}'s {change_text.metric_name(row)}"

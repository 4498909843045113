"""Checks runs against their budgets."""

from collections.abc import Callable, Iterable, Iterator
from typing import cast

import polars as pl

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.model import NO_AGENT
from hoptrace_analysis.reports import Query, totals
from hoptrace_analysis.reports.budgets.behaviour import check_new_problems, check_tools
from hoptrace_analysis.reports.budgets.budget_file import (
    EVERY_AGENT,
    FINDINGS,
    NEW_PROBLEMS,
    SPENDING,
    TOOLS,
    Budgets,
    Limits,
    Section,
    Table,
)
from hoptrace_analysis.reports.budgets.causes import explain
from hoptrace_analysis.reports.budgets.figures import check_figure
from hoptrace_analysis.reports.budgets.result import BREACHED, OK, Result
from hoptrace_analysis.reports.budgets.selection import Period, Selection, Selections
from hoptrace_analysis.reports.budgets.spending import check_spending
from hoptrace_analysis.reports.filters import Where, resolve_filter
from hoptrace_analysis.reports.scope import TimeSpec, scope

_COLUMNS = {
    **dict.fromkeys(("status", "agent", "budget"), pl.String),
    **dict.fromkeys(("limit", "actual"), pl.Float64),
    "unpriced_calls": pl.Int64,
    **dict.fromkeys(("detail", "run_id", "where"), pl.String),
    "usual": pl.Float64,
    "cause": pl.String,
}
ABSENT = "the agent did not take part in these runs"


def check(
    query: Query,
    budgets: Budgets,
    run: str | None,
    since: TimeSpec | None,
    until: TimeSpec | None,
    where: Where | None = None,
) -> pl.DataFrame:
    """Return a row for each budget, with the status `ok`, `breached` or `unknown`.

    `unknown` means that the runs do not show whether the budget was met. The first rows are those
    of `min_runs`, one for each filter.
    """
    for agent in budgets.named_agents:
        try:
            totals.require_agent(query, agent)
        except HoptraceError as error:
            raise HoptraceError(f"{budgets.location}: {error}") from None
    runs = scope(query, run, budgets.since if since is None and run is None else since, until)
    period = Period(runs, scope(query, run, None, until), runs.parameters.get("since"))
    requested = resolve_filter(query, where)
    selections = Selections(query, period, dict(requested.terms))
    results = [
        result
        for section in budgets.sections
        for result in _check_section(section, selections, budgets.allow_unpriced)
    ]
    counts = [_count_runs(each, budgets.min_runs) for each in selections.used.values()]
    if not counts:
        counts = [_count_runs(cast(Selection, selections.get({})), budgets.min_runs)]
        counts[0].set_unknown("; ".join(("no budget applies to these runs", *requested.warnings)))
    rows = [{name: getattr(each, name) for name in _COLUMNS} for each in (*counts, *results)]
    return pl.DataFrame(rows, _COLUMNS)


def _check_section(section: Section, selections: Selections, unpriced_ok: bool) -> Iterator[Result]:
    for agent, table in tables(section, selections, lambda selection: selection.agents):
        selection = selections.get(table.where) if table.limits else None
        if selection is None or not selection.run_count:
            continue
        for result in check_limits(table.limits, agent, selection, unpriced_ok):
            if agent == EVERY_AGENT:
                result.actual = None
                result.set_unknown("these runs have no agents")
            elif agent not in (None, *selection.agents) and result.status == OK:
                result.detail = result.detail if result.actual else ABSENT
            if result.status == BREACHED:
                explain(result, selection)
            yield result


def tables(
    section: Section, selections: Selections, agents_of: Callable[[Selection], Iterable[str]]
) -> Iterator[tuple[str | None, Table]]:
    """Yield the runs' limits, then each agent's. One set by name overrides the one for `*`."""
    yield None, section.of_runs
    named = dict(section.of_agents)
    default = named.pop(EVERY_AGENT, None)
    if default is None:
        yield from named.items()
        return
    for agent, table in named.items():
        for name in default.limits | table.limits:
            source = table if name in table.limits else default
            yield agent, Table({name: source.limits[name]}, source.where)
    selection = selections.get(default.where)
    active = [agent for agent in (agents_of(selection) if selection else ()) if agent != NO_AGENT]
    # If no agent ran, the `*` budgets still get rows, so that they do not pass unnoticed.
    for agent in active or ([] if named else [EVERY_AGENT]):
        if agent not in named:
            yield agent, default


def check_limits(
    limits: Limits, agent: str | None, selection: Selection, unpriced_ok: bool
) -> Iterator[Result]:
    for name, limit in limits.items():
        if name == FINDINGS:
            results = [
                Result(f"{name}: {kind}", agent, 0, *selection.get(name, agent, kind))
                for kind in limit
            ]
        elif name in TOOLS:
            results = [check_tools(selection, name, agent, limit)]
        elif name == NEW_PROBLEMS:
            results = [check_new_problems(selection, agent, limit)]
        else:
            check_one = check_spending if name in SPENDING else check_figure
            results = [check_one(selection, name, agent, limit, unpriced_ok)]
        for result in results:
            result.where = str(selection.filter) or None
            # An earlier release's facts lack the newer findings, and the labels for a filter.
            needs_new_facts = name in (FINDINGS, NEW_PROBLEMS) or selection.filter
            if result.status == OK and needs_new_facts and selection.has_unchecked_runs:
                result.set_unknown("some runs have yet to be rebuilt after an upgrade")
            yield result


def _count_runs(selection: Selection, min_runs: int) -> Result:
    run_count = selection.run_count
    result = Result("min_runs", None, min_runs, run_count, where=str(selection.filter) or None)
    result.status = OK
    # A mistyped name must not pass, even where no runs would.
    if selection.filter.warnings:
        result.set_unknown("; ".join(selection.filter.warnings))
    elif run_count < min_runs:
        result.set_unknown(f"{'too few' if run_count else 'no'} runs to check")
    return result

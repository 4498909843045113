"""Says which agent, model or run is behind a breached budget."""

from collections.abc import Sequence

from hoptrace_analysis.formatting.humanize import duration, money, one_line, plural
from hoptrace_analysis.reports.budgets.budget_file import COSTS, ERROR_RATE, P95, RUN_COST
from hoptrace_analysis.reports.budgets.figures import with_start
from hoptrace_analysis.reports.budgets.result import Result
from hoptrace_analysis.reports.budgets.selection import IS_UNPRICED, Selection

_MAX_CAUSES = 3
_MAX_NAME_CHARS = 80
_MAX_SUMMARY_CHARS = 200
_OF_AGENT = "agent is not distinct from coalesce($agent::varchar, agent)"
_Cause = tuple[str, str]  # In words, and a run that shows it.


def explain(result: Result, selection: Selection) -> None:
    """Set the result's cause, and a run that shows it."""
    if result.usual is not None:
        selection = with_start(selection)
    if result.offenders:
        causes = list(result.offenders.values())
    elif result.budget in COSTS:
        causes = _spenders(result, selection)
    elif result.budget == ERROR_RATE:
        causes = _failures(result, selection)
    elif result.budget == P95:
        causes = _slowest(result, selection)
    else:
        causes = _finders(result, selection)
    if causes:
        result.cause, result.run_id = summarise(causes), result.run_id or causes[0][1]


def summarise(causes: Sequence[_Cause]) -> str:
    more = f"; and {len(causes) - _MAX_CAUSES:,} more" if len(causes) > _MAX_CAUSES else ""
    return "; ".join(text for text, _ in causes[:_MAX_CAUSES]) + more


def _name(text: str | None) -> str:
    return one_line(text or "(unknown)", _MAX_NAME_CHARS)


def _summary(text: str | None) -> str:
    return one_line(text or "an error", _MAX_SUMMARY_CHARS)


def _spenders(result: Result, selection: Selection) -> list[_Cause]:
    where = selection.runs.where
    if result.interval_ns:
        where = selection.calls_between(*result.interval_ns)
    rows = selection.rows(
        f"""
        select agent, name, sum(usd) as total, sum(unpriced), arg_max(run_id, (usd, run_id))
        from (
            select agent, name, run_id, sum(cost_usd) as usd,
                count(*) filter ({IS_UNPRICED}) as unpriced
            from internal.calls
            where {where} and {_OF_AGENT} and run_id = coalesce($worst::varchar, run_id)
            group by all
        ) group by agent, name having total > 0 order by total desc, agent, name
        """,
        agent=result.agent,
        worst=result.run_id if result.budget == RUN_COST else None,
    )
    return [
        (f"{_name(agent)} spent {money(usd, unpriced)} on {_name(name)}", run_id)
        for agent, name, usd, unpriced, run_id in rows
    ]


def _failures(result: Result, selection: Selection) -> list[_Cause]:
    if result.agent is None:
        source = "select *, coalesce(problem_agent, agent) as blamed from internal.findings"
        failures = f"""
            select blamed, count(distinct run_id), arg_max(summary, run_start_ns),
                arg_max(run_id, run_start_ns)
            from ({source} where {selection.runs.where} and fails_run) group by blamed, problem_id
        """
    else:
        failures = f"""
            select agent, count(*), error, arg_max(run_id, run_start_ns) from internal.turns
            where {selection.runs.where} and agent = $agent and errors > 0 group by agent, error
        """
    rows = selection.rows(f"{failures} order by 2 desc, 1, 3 limit 1000", agent=result.agent)
    if rows:
        result.run_id = rows[0][3]
    unit = "run" if result.agent is None else "turn"
    return [
        (f"{_name(agent)}, in {plural(n, unit)}: {_summary(text)}", run_id)
        for agent, n, text, run_id in rows
    ]


def _slowest(result: Result, selection: Selection) -> list[_Cause]:
    rows = selection.rows(
        f"""
        select agent, sum(duration_ns) / 1e9 as seconds, arg_max(name, duration_ns)
        from internal.segments where {selection.runs.where} and run_id = $worst and {_OF_AGENT}
        group by agent order by seconds desc, agent limit 1
        """,
        agent=result.agent,
        worst=result.run_id,
    )
    return [
        (
            f"{_name(agent)} took {duration(seconds)} of the slowest run, "
            f"and its longest step was {_name(step)}",
            str(result.run_id),
        )
        for agent, seconds, step in rows
    ]


def _finders(result: Result, selection: Selection) -> list[_Cause]:
    rows = selection.rows(
        f"""
        select agent, count(*) as findings, arg_max(run_id, run_start_ns) from internal.findings
        where {selection.runs.where} and {selection.period.findings} and kind = $kind
            and {_OF_AGENT}
        group by agent order by findings desc, agent
        """,
        agent=result.agent,
        kind=result.budget.partition(": ")[2],
    )
    return [(f"{_name(agent)} had {plural(n, 'finding')}", run_id) for agent, n, run_id in rows]

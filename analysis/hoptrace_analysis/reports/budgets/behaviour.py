"""Checks the budgets on what the agents did: the tools that they called, and new problems."""

from dataclasses import replace
from fnmatch import fnmatchcase

from hoptrace_analysis.formatting.humanize import one_line, plural
from hoptrace_analysis.reports.budgets.budget_file import ALLOWED_TOOLS, NEW_PROBLEMS
from hoptrace_analysis.reports.budgets.result import BREACHED, Result
from hoptrace_analysis.reports.budgets.selection import Selection
from hoptrace_analysis.reports.periods import to_datetime
from hoptrace_analysis.reports.problems.report import problems

_MAX_NAME_CHARS = 80
_MAX_TITLE_CHARS = 200


def check_tools(selection: Selection, name: str, agent: str | None, patterns: list[str]) -> Result:
    rows = selection.rows(f"""
        select agent, coalesce(name, ''), count(*) as calls, arg_max(run_id, (start_ns, run_id))
        from internal.calls where {selection.runs.where} and kind = 'tool'
        group by 1, 2 order by calls desc, 1, 2
    """)
    globs = [
        each.replace("[", "[[]").replace("?", "[?]") for each in patterns
    ]  # Only * is special.
    offenders, checked, offending = {}, 0, 0
    for caller, tool, calls, run_id in rows:
        if agent not in (None, caller):
            continue
        checked += calls
        if any(fnmatchcase(tool, glob) for glob in globs) != (name == ALLOWED_TOOLS):
            offending += calls
            who, what = (one_line(text, _MAX_NAME_CHARS) for text in (caller, tool))
            cause = f"{who} called {what or 'an unnamed tool'} ({plural(calls, 'call')})"
            offenders[repr((caller, tool))] = cause, run_id
    detail = f"of {plural(checked, 'traced tool call')}"
    return Result(name, agent, 0, offending, detail=detail, offenders=offenders)


def check_new_problems(selection: Selection, agent: str | None, limit: int) -> Result:
    """A new problem was first seen in these runs. With no period, its state decides."""
    period = selection.period
    if selection.problems is None:
        # Under `agent=NAME` a budget is on whole runs, so the other agents' problems count too.
        runs = replace(selection.runs, filter=selection.filter.without_agents())
        selection.problems = problems(selection.query, runs, bool(period.now_ns))
    rows = [row for row in selection.problems.to_dicts() if agent in (None, row["agent"])]
    since_ns = period.since_ns or selection.runs.parameters.get("start")
    if since_ns is None:
        new = [row for row in rows if row["state"] == "new"]
    else:
        # The present includes the long runs that began before it.
        sql = f"select run_start_ns from internal.runs where {period.runs.where}"
        starts = {
            to_datetime(ns) for (ns,) in selection.rows(f"{sql} and run_start_ns < {since_ns}")
        }
        since = to_datetime(since_ns)
        new = [row for row in rows if row["first_seen"] >= since or row["first_seen"] in starts]
    result = Result(
        NEW_PROBLEMS, agent, limit, len(new), detail=f"of {plural(len(rows), 'problem')}"
    )
    if any(row["state"] is None for row in rows):
        result.actual = None
        result.set_unknown("older runs are being rebuilt, and may have had these problems")
    for row in new if result.status == BREACHED else ():
        title = one_line(row["title"], _MAX_TITLE_CHARS)
        owner = f"{one_line(row['agent'], _MAX_NAME_CHARS)}: " if row["agent"] else ""
        cause = f"{owner}{title} ({plural(row['runs'], 'run')})"
        result.offenders[row["problem_id"]] = cause, row["run_id"]
    return result

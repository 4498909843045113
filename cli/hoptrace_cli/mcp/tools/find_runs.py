"""The `find_runs` tool."""

from hoptrace_analysis.findings import KINDS
from hoptrace_analysis.findings.schema_drift import SCHEMA_DRIFT
from hoptrace_analysis.findings.scores import LOW
from hoptrace_analysis.formatting.humanize import plural
from hoptrace_analysis.reports import Query, totals
from hoptrace_analysis.reports.filters import Where, parse_where, resolve_filter
from hoptrace_analysis.reports.scope import Scope, scope
from hoptrace_analysis.reports.summary import search
from hoptrace_analysis.reports.summary.scores import scores
from hoptrace_cli.mcp.answer import Answer
from hoptrace_cli.mcp.tools.rows import compact, cost_notes, filter_fields
from hoptrace_cli.mcp.tools.tool import (
    OFFSET,
    PERIOD,
    WHERE,
    Tool,
    boolean,
    choice,
    integer,
    string,
)

_DEFAULT_LIMIT = 10
_ROW_BYTES = 1_500
_COLUMNS = (
    *("run_id", "name", "question", "started_at", "status", "duration_s", "cost_usd", "agents"),
    *("session", "user", "version", "scores", "findings", "finding", "summary"),
)
# Schema drift depends on other runs, so only a post-mortem finds it.
_STORED_KINDS = [name for name in KINDS if name != SCHEMA_DRIFT.name]


def find_runs(
    query: Query,
    since: str | None = None,
    until: str | None = None,
    where: Where | None = None,
    low_score: bool = False,
    search_content: bool = True,
    order: str = "newest",
    limit: int = _DEFAULT_LIMIT,
    offset: int = 0,
    **filters: str,
) -> Answer:
    if "agent" in filters:
        totals.require_agent(query, filters["agent"])
    terms = parse_where(where)
    for key in ("user", "session"):  # The shared filter finds their stored spellings.
        if key in filters and key not in terms:
            terms[key] = (filters.pop(key),)
    period = scope(query, None, since, until, resolve_filter(query, terms, respell=True))
    wanted = search.Filters(**filters, content=search_content)
    matched = search.apply_filters(query, period, wanted)
    if low_score:
        matched = _with_low_score(query, period, matched)
    sums = totals.totals(query, matched).row(0, named=True)
    text = wanted.text_search
    caveat = text and text.caveat(query, period)
    caveats = [f"Of the runs in this period, {caveat}."] if caveat else []
    if not sums["runs"]:
        runs = totals.totals(query, scope(query)).item(0, "runs")
        others = totals.count_other_traces(query, scope(query))
        held = f"{plural(runs, 'run')} and {plural(others, 'other trace')}"
        notes = [f"No run matches. The store has {held}.", *caveats]
        return Answer(head=filter_fields(period.filter), notes=notes)
    page = search.page_of_runs(query, matched, order, offset, limit)
    columns: tuple[str, ...] = _COLUMNS
    if text:
        page, columns = text.with_matches(query, page), (*columns, "match", "match_in")
    return Answer(
        [compact(row, columns) for row in page.iter_rows(named=True)],
        offset,
        sums["runs"],
        head={"matched": compact(sums, ("runs", "failed_runs", "cost_usd"))}
        | filter_fields(period.filter),
        notes=["Pass a run_id to `postmortem`.", *cost_notes(sums), *caveats],
        row_bytes=_ROW_BYTES,
        how_to_read_cut="`postmortem` has more.",
    )


def _with_low_score(query: Query, period: Scope, matched: Scope) -> Scope:
    # The report counts no low scores under a name for which lower is better.
    every_agents = scores(query, Scope(period.where, period.parameters))
    names = sorted({row["name"] for row in every_agents.to_dicts() if row["low"]})
    low = f"select run_id from scores where value < {LOW} and list_contains($low::varchar[], name)"
    return Scope(f"{matched.where} and run_id in ({low})", matched.parameters | {"low": names})


TOOL = Tool(
    find_runs,
    "Find runs, with each one's id, question, status, cost, scores and most severe finding. A run "
    "must match every filter that is given. A run with the status `ok` can still have a wrong "
    "answer.",
    {
        "text": string(
            "A phrase in the run's name, labels, findings, prompts, answers or payloads."
        ),
        "search_content": boolean("Set to false to skip prompts and payloads, in a large store."),
        "status": choice("How the run ended.", ("ok", "error", "incomplete", "stopped", "paused")),
        "finding": choice("A kind of finding.", (search.ANY_FINDING, *_STORED_KINDS)),
        "low_score": boolean(f"Only runs with a score below {LOW}, where higher is better."),
        "agent": string("An agent that took part or, with `finding`, the agent that is blamed."),
        "session": string("The session's id."),
        "user": string("The user's id."),
        "version": string("The system's version."),
        "tag": string("A tag's name, or name=value."),
        **PERIOD,
        "where": WHERE,
        "order": choice("Default: newest.", search.ORDERS),
        "limit": integer(f"The most runs to list. Default: {_DEFAULT_LIMIT}.", 1, 100),
        "offset": OFFSET,
    },
)

"""The `postmortem` tool."""

from collections.abc import Callable

from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.run import postmortem as reports
from hoptrace_analysis.reports.run.postmortem import Postmortem
from hoptrace_cli.mcp.answer import Answer, page_of
from hoptrace_cli.mcp.tools.rows import Row, compact, cost_notes, labelled
from hoptrace_cli.mcp.tools.tool import OFFSET, Tool, choice, string

_MAX_ITEMS = 5
_ROW_BYTES = 4_000
_HEAD = ("run_id", "name", "status", "started_at", "duration_s", "cost_usd")
_DETAILS = ("spans", "model_calls", "errors", "wasted_usd", "session", "user", "version", "tags")
_FINDING = (
    *("kind", "agent", "span_id", "cause_span_id"),
    *("summary", "excerpt", "wasted_usd", "fails_run"),
)
_TURN = ("agent", "span_id", "start_s", "seconds", "cost_usd", "error")
_AGENT = ("agent", "turns", "errors", "model_calls", "cost_usd", "self_s", "critical_s")
_HANDOFF = (
    *("sender", "receiver", "channel", "count", "errors", "pending"),
    *("cost_usd", "wait_s", "critical_s"),
)
_STORY_NOTE = (
    "Texts are previews, and `step` with a span_id has them whole. A long turn is abridged here: "
    "`step` with the turn's span_id lists all that it received, called and produced."
)


def postmortem(
    query: Query,
    run: str | None = None,
    section: str = "summary",
    from_span: str | None = None,
    offset: int = 0,
) -> Answer:
    report = reports.postmortem(query, run, from_span)
    figures = {name: getattr(report, name) for name in (*_HEAD, "unpriced_calls")}
    notes = {"summary": [_summary_note(report)], "story": [_STORY_NOTE]}.get(section, [])
    rows = _SECTIONS[section](report)
    return page_of(
        rows,
        offset,
        head={"run": compact(figures)},
        notes=[*(notes if rows else ["This section is empty."]), *cost_notes(figures)],
        pinned={"run": report.run_id},
        row_bytes=_ROW_BYTES,
    )


def _summary(report: Postmortem) -> list[Row]:
    details = {name: getattr(report, name) for name in _DETAILS}
    findings = report.findings.head(_MAX_ITEMS).select(_FINDING)
    return [
        {"verdict": report.verdict_parts.headline},
        *labelled("suspect", report.suspects.to_dicts()),
        *labelled("finding", findings.to_dicts(), report.unpriced_calls),
        *labelled("read_first", report.read_first.head(_MAX_ITEMS).to_dicts()),
        {"checked": report.checked, "not_checked": report.not_checked},
        *labelled("details", [details], report.unpriced_calls),
        *({"repair": repair} for repair in report.repairs[:_MAX_ITEMS]),
    ]


def _summary_note(report: Postmortem) -> str:
    sizes = {name: len(rows(report)) for name, rows in _SECTIONS.items() if name != "summary"}
    sections = ", ".join(f"{name} ({size:,})" for name, size in sizes.items() if size)
    return (
        f"The summary has at most {_MAX_ITEMS} rows of each kind. The other sections, with their "
        f"numbers of rows: {sections or 'none'}. Pass a span_id to `step`, or doubtful words to "
        "`why`."
    )


def _story(report: Postmortem) -> list[Row]:
    rows = []
    for turn in report.story.iter_rows(named=True):
        rows.append({"turn": compact(turn, _TURN)})
        for handoff in turn["received"]:
            rows.append({"received": compact(handoff, ("sender", "channel", "span_id", "payload"))})
        rows += labelled("step", turn["steps"]) + labelled("produced", turn["produced"])
    return rows


def _chain(report: Postmortem) -> list[Row]:
    return labelled("chain", report.chain.to_dicts()) + labelled(
        "read_first", report.read_first.to_dicts()
    )


_SECTIONS: dict[str, Callable[[Postmortem], list[Row]]] = {
    "summary": _summary,
    "story": _story,
    "findings": lambda r: labelled("finding", r.findings.to_dicts(), r.unpriced_calls),
    "chain": _chain,
    "agents": lambda r: [compact(row, _AGENT) for row in r.agents.to_dicts()],
    "handoffs": lambda r: [compact(row, _HANDOFF) for row in r.handoffs.to_dicts()],
    "critical_path": lambda r: [compact(row) for row in r.critical_path.to_dicts()],
    "repairs": lambda r: [{"repair": repair} for repair in r.repairs],
}

TOOL = Tool(
    postmortem,
    "Explain one run. The summary has the verdict, the suspects, the findings, and what the rules "
    "could not check. The section `story` lists each turn and its steps in order, with span ids. "
    "`chain` has the handoffs from the first suspect to the symptom.",
    {
        "run": string("The run's id. Default: the latest run."),
        "section": choice("Default: summary.", _SECTIONS),
        "from_span": string("Treat the step with this span id as the symptom, and seek its cause."),
        "offset": OFFSET,
    },
)

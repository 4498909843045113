"""The `why` tool."""

from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.run import why as reports
from hoptrace_cli.mcp.answer import Answer, page_of
from hoptrace_cli.mcp.tools.rows import Row, compact, labelled
from hoptrace_cli.mcp.tools.tool import OFFSET, Tool, string

_ROW_BYTES = 4_000
_HEAD = ("run_id", "summary", "change", "missing")


def why(query: Query, text: str, run: str | None = None, offset: int = 0) -> Answer:
    report = reports.why(query, text, run)

    def step(row: Row) -> Row:
        return row | {"run_id": None} if row["run_id"] == report.run_id else row

    rows = labelled("origin", [step(report.origin)] if report.origin else [])
    if report.nearest or report.nearest_excerpt:
        nearest = {"text": report.nearest, "excerpt": report.nearest_excerpt}
        rows += labelled("nearest_given", [nearest])
    rows += labelled("path", map(step, report.path.to_dicts()))
    rows += labelled("given_to_origin", report.given.to_dicts())
    notes = [
        "These are excerpts, and given_to_origin has only the last inputs. Pass the origin's "
        "span_id to `step`. If the origin is right, a later step on the path may have misread it."
        if report.origin
        else "Try fewer words, or name the run. `find_runs` with `text` searches every run."
    ]
    if report.missing:
        notes.append("The content under `missing` was not recorded, and may hide an origin.")
    return page_of(
        rows,
        offset,
        head=compact({name: getattr(report, name) for name in _HEAD}),
        notes=notes,
        pinned={"run": report.run_id},
        row_bytes=_ROW_BYTES,
    )


TOOL = Tool(
    why,
    "Trace a figure, a name or a phrase from an answer to the step where it entered the run, and "
    "say whether a model changed, computed or made it up. For a requirement from the request, find "
    "the handoff that dropped it. It matches words, not meaning.",
    {
        "text": string("The few words that are wrong or were dropped, as the run has them."),
        "run": string("The run's id. Default: the latest run that has the text."),
        "offset": OFFSET,
    },
    required=("text",),
)

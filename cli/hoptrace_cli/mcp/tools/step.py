"""The `step` tool: a list of a step's outputs and inputs, or the text of one of them."""

import re

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.formatting.humanize import plural
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.run.inspection import inspect
from hoptrace_cli.mcp import marking
from hoptrace_cli.mcp.answer import ROW_BYTES, Answer, next_call, page_of
from hoptrace_cli.mcp.tools.rows import Row, compact, labelled
from hoptrace_cli.mcp.tools.tool import Tool, integer, string

_HEAD = ("run_id", "span_id", "name", "agent", "start_s", "seconds")
_PREVIEW_CHARS = (8000, 4000, 2000, 1000, 500, 250)
_PAGE_CHARS = 10_000
_BEFORE_MATCH_CHARS = 500
_HOW_TO_READ = "To read one whole, pass its number as `item`."


def step(
    query: Query, span: str, item: int | None = None, find: str | None = None, offset: int = 0
) -> Answer:
    report = inspect(query, span)
    head = {"step": compact({name: getattr(report, name) for name in _HEAD})}
    errors: list[Row] = [{"text": report.error}] if report.error else []
    # A late step of a loop has thousands of inputs, so its output and its own prompt come first.
    inputs = report.saw.to_dicts()
    inputs.sort(key=lambda row: row["name"] != report.name or row["kind"] == "answer")
    outputs, events = report.produced.to_dicts(), report.events.to_dicts()
    sides = {"error": errors, "output": outputs, "event": events, "input": inputs}
    pairs = [(side, row) for side, rows in sides.items() for row in rows]
    items = [{"item": number, "is": side} | row for number, (side, row) in enumerate(pairs)]
    if item is None:
        return _list(head, items, labelled("used_by", report.used_by.to_dicts()), find, offset)
    if item >= len(items):
        raise HoptraceError(f"the step has {plural(len(items), 'item')}, numbered from 0")
    return _read(head, items[item], find, offset)


def _list(head: Row, items: list[Row], users: list[Row], find: str | None, offset: int) -> Answer:
    notes = []
    if find:
        items, users = [row for row in items if _find(find, row["text"] or "") is not None], []
        notes.append(f"The text was found in {plural(len(items), 'item')}.")
    elif not any(row["text"] for row in items):
        notes.append("No content was recorded for this step, or it has expired.")
    lengths = [len(row["text"] or "") for row in items]
    limit = next(
        (n for n in _PREVIEW_CHARS if sum(min(n, length) for length in lengths) <= _PAGE_CHARS),
        _PREVIEW_CHARS[-1],
    )
    previews = [row | {"text": row["text"] and marking.cut(row["text"], limit)} for row in items]
    if previews != items:
        notes.append(f"Long texts are cut in the middle. {_HOW_TO_READ}")
    rows = [*map(compact, previews), *users]
    return page_of(rows, offset, head=head, notes=notes, how_to_read_cut=_HOW_TO_READ)


def _read(head: Row, item: Row, find: str | None, offset: int) -> Answer:
    text = item["text"] or ""
    head = head | compact(item | {"text": None})
    if find:
        if (position := _find(find, text, offset)) is None:
            return Answer(head=head, notes=[f"The text is not in this item from offset {offset}."])
        offset = max(offset, position - _BEFORE_MATCH_CHARS)
    if offset >= len(text):
        note = f"Nothing at offset {offset}: the item has {plural(len(text), 'character')}."
        return Answer(head=head, notes=[note])
    part = text[offset : offset + _PAGE_CHARS]
    while marking.size(marking.encode({"text": part})) > ROW_BYTES:
        part = part[: len(part) * 4 // 5]
    end = offset + len(part)
    more = next_call(offset=end) if end < len(text) else "This is the end."
    note = f"Characters {offset + 1:,} to {end:,} of {len(text):,}. {more}"
    return Answer([{"text": part}], head=head, notes=[note])


def _find(needle: str, text: str, start: int = 0) -> int | None:
    match = re.compile(re.escape(needle), re.IGNORECASE).search(text, start)
    return match.start() if match else None


TOOL = Tool(
    step,
    "Read one step or turn: its error, outputs, stack traces and inputs (prompts, arguments, "
    "results, messages) as numbered items, the span that produced each, and who used the output. "
    "Long texts are cut; pass `item` to read one whole, page by page.",
    {
        "span": string("The span id of the step or turn."),
        "item": integer("The number of the item to read whole."),
        "find": string("List only the items with this text. With `item`, go to its next match."),
        "offset": integer("How many rows to skip or, with `item`, how many characters."),
    },
    required=("span",),
)

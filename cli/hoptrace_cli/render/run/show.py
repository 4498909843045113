"""Prints one step's inputs and outputs, its exceptions, and who used its outputs."""

from itertools import groupby
from typing import Any

from hoptrace_analysis.content import chat, layout
from hoptrace_analysis.formatting.humanize import duration, plural
from hoptrace_cli.render.output.document import Document
from hoptrace_collector import Inspection

_MAX_LINES = 12
_MAX_MESSAGES = 8
_FIRST_ROWS, _LAST_ROWS = 4, 16  # A late step of a loop has seen every earlier result.


def print_step(document: Document, step: Inspection, is_full: bool) -> None:
    document.line(f"{step.name}, in {step.agent}", "bold")
    document.line(
        f"span {step.span_id} · run {step.run_id[:12]} · "
        f"at {duration(step.start_s)} · took {duration(step.seconds)}",
        "dim",
    )
    for line in (step.error or "").expandtabs(4).splitlines():
        document.line(line, "red")
    sections = [("Events", step.events)] if step.events.height else []
    for title, frame in (*sections, ("Inputs", step.saw), ("Outputs", step.produced)):
        document.heading(title if frame.height else f"{title}: none recorded")
        hidden = range(0) if is_full else range(_FIRST_ROWS, frame.height - _LAST_ROWS)
        for index, row in enumerate(frame.iter_rows(named=True)):
            if index not in hidden:
                source = f" from {row['agent']}" if title == "Inputs" else ""
                _print_row(document, step, row, source, is_full)
            elif index == hidden.start:
                document.line(f"… and {len(hidden):,} more, which --full shows", "dim")
    document.heading("Used by" if step.used_by.height else "Used by: none recorded")
    for row in step.used_by.iter_rows(named=True):
        other_run = "" if row["run_id"] == step.run_id else f", in run {row['run_id'][:8]}"
        document.line(
            f"{row['agent']} ({row['channel']}{other_run}) [{(row['span_id'] or '')[:8]}]", indent=1
        )


def _print_row(
    document: Document, step: Inspection, row: dict[str, Any], source: str, is_full: bool
) -> None:
    what = f"{row['kind']} ({row['name']})" if row["name"] else row["kind"]
    document.line(what + source + (f" [{row['span_id'][:8]}]" if row["span_id"] else ""), "cyan")
    if (text := row["text"]) is None:
        return
    is_json = text.startswith(("{", "["))
    if row["kind"] == "prompt" and is_json and (prompt := chat.parse_prompt(text)):
        # A model call's own prompt is listed as coming from its turn.
        repeated = step.repeated.get(row["span_id"], step.repeated.get(step.span_id, 0))
        _print_prompt(document, prompt, repeated, is_full)
    elif row["kind"] == "exception":
        _print_trace(document, text, is_full)
    else:
        _quote(document, layout.of_text(text), is_full)


def _print_prompt(
    document: Document, prompt: list[chat.ChatMessage], repeated: int, is_full: bool
) -> None:
    """A loop sends its whole conversation each time, so the short form has only what is new."""
    if is_full:
        _quote(document, layout.of_chat(prompt), is_full)
        return
    if repeated:
        count = plural(chat.count_sent(prompt[:repeated]), "earlier message")
        document.line(f"… {count} from the previous prompt, which --full shows", "dim", 1)
    new = [*filter(_is_gap, prompt[:repeated]), *prompt[repeated:]]
    if len(new) <= _MAX_MESSAGES:
        _print_messages(document, new)
        return
    # Of many new messages: the opening, each gap with the message after it, and the newest.
    gaps = [n for n, message in enumerate(new[:-1]) if _is_gap(message)][:_MAX_MESSAGES]
    shown = {0, 1, *gaps, *(n + 1 for n in gaps)}
    for is_shown, group in groupby(enumerate(new[:-1]), lambda pair: pair[0] in shown):
        messages = [message for _, message in group]
        if is_shown:
            _print_messages(document, messages)
        else:
            document.line(f"… {plural(len(messages), 'message')}, which --full shows", "dim", 1)
    newest = new[-1]
    if _is_gap(newest):
        _print_messages(document, [newest])
        return
    count = plural(chat.count_sent(prompt), "message")
    document.line(f"the newest of {count}, from {newest.speaker}", "dim", 1)
    _quote(document, layout.of_parts(newest), False)


def _is_gap(message: chat.ChatMessage) -> bool:
    return bool(message.left_out) or message.role == chat.GAP_ROLE


def _print_messages(document: Document, messages: list[chat.ChatMessage]) -> None:
    for message in messages:
        _quote(document, layout.of_chat([message]), False)


def _print_trace(document: Document, trace: str, is_full: bool) -> None:
    """A Python stack trace ends with its cause, and most others start with it."""
    lines = trace.splitlines()
    if not is_full and len(lines) > _MAX_LINES:
        rest = f"… {len(lines) - _MAX_LINES + 1:,} more lines, which --full shows"
        lines[3 : 4 - _MAX_LINES] = [rest]
    max_lines = None if is_full else 3 * _MAX_LINES  # Long lines are wrapped.
    document.quote("\n".join(lines).expandtabs(4), max_lines)


def _quote(document: Document, text: str, is_full: bool) -> None:
    document.quote(text.expandtabs(4), None if is_full else _MAX_LINES)

"""Prints one step's inputs and outputs, and who used them."""

from hoptrace_analysis.content import chat
from hoptrace_analysis.formatting.humanize import duration, plural
from hoptrace_cli.render.output.document import Document
from hoptrace_collector import Inspection

_MAX_LINES = 12
_FIRST_ROWS, _LAST_ROWS = 4, 16  # A late step of a loop has seen every earlier result.


def print_step(document: Document, step: Inspection, is_full: bool) -> None:
    document.line(f"{step.name}, in {step.agent}", "bold")
    document.line(
        f"span {step.span_id} · run {step.run_id[:12]} · "
        f"at {duration(step.start_s)} · took {duration(step.seconds)}",
        "dim",
    )
    if step.error:
        document.line(step.error, "red")
    for title, frame in (("Inputs", step.saw), ("Outputs", step.produced)):
        document.heading(title if frame.height else f"{title}: none recorded")
        hidden = range(0) if is_full else range(_FIRST_ROWS, frame.height - _LAST_ROWS)
        for index, row in enumerate(frame.iter_rows(named=True)):
            if index in hidden:
                if index == hidden.start:
                    document.line(f"… and {len(hidden):,} more, which --full shows", "dim")
                continue
            what = f"{row['kind']} ({row['name']})" if row["name"] else row["kind"]
            source = f" from {row['agent']}" if title == "Inputs" else ""
            document.line(
                what + source + (f" [{row['span_id'][:8]}]" if row["span_id"] else ""), "cyan"
            )
            if row["text"] is not None:
                _print_text(document, row["text"], None if is_full else _MAX_LINES)
                if row["kind"] == "prompt" and not is_full:
                    _print_newest_message(document, row["text"])
    document.heading("Used by" if step.used_by.height else "Used by: none recorded")
    for row in step.used_by.iter_rows(named=True):
        other_run = "" if row["run_id"] == step.run_id else f", in run {row['run_id'][:8]}"
        document.line(
            f"{row['agent']} ({row['channel']}{other_run}) [{(row['span_id'] or '')[:8]}]", indent=1
        )


def _print_text(document: Document, text: str, max_lines: int | None) -> None:
    before, left_out, after = chat.split_at_gap(text)
    document.quote(before, max_lines)
    if left_out:
        messages = plural(left_out, "message")
        document.line(f"{messages} left out here: the prompt was too long to record", "bold", 1)
        document.quote(after, max_lines)


def _print_newest_message(document: Document, prompt: str) -> None:
    """The first lines of a long prompt are the same at every step, so show what is new too."""
    is_long = len(prompt) > _MAX_LINES * document.line_width
    if is_long and len(conversation := chat.parse_prompt(prompt)) > 1:
        newest, count = conversation[-1], chat.count_sent(conversation)
        document.line(f"the newest of {count:,} messages, from {newest.role}", "dim", 1)
        document.quote("\n".join(part.text for part in newest.parts), _MAX_LINES)

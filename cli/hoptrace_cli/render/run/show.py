"""Prints one step's inputs and outputs, and who used them."""

from hoptrace_analysis.formatting.humanize import duration
from hoptrace_cli.render.output.document import Document
from hoptrace_collector import Inspection

_MAX_LINES = 12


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
        for row in frame.iter_rows(named=True):
            what = f"{row['kind']} ({row['name']})" if row["name"] else row["kind"]
            source = f" from {row['agent']}" if title == "Inputs" else ""
            document.line(
                what + source + (f" [{row['span_id'][:8]}]" if row["span_id"] else ""), "cyan"
            )
            if row["text"] is not None:
                document.quote(row["text"], None if is_full else _MAX_LINES)
    document.heading("Used by" if step.used_by.height else "Used by: none recorded")
    for row in step.used_by.iter_rows(named=True):
        other_run = "" if row["run_id"] == step.run_id else f", in run {row['run_id'][:8]}"
        document.line(
            f"{row['agent']} ({row['channel']}{other_run}) [{(row['span_id'] or '')[:8]}]", indent=1
        )

"""Prints where some words entered a run, and how they reached its answer."""

from hoptrace_analysis.formatting.humanize import truncate
from hoptrace_cli.render.output.document import Document
from hoptrace_cli.render.output.terminal import Row
from hoptrace_collector import Why

_MAX_STEPS = 12
_MAX_GIVEN = 6
_ACTIONS = {
    "request": "was asked",
    "instructions": "was instructed",
    "history": "was shown an earlier message",
    "input": "was given",
    "model": "said",
    "message": "sent",
    "result": "returned",
    "dropped": "passed on, without it",
}


def print_why(document: Document, report: Why) -> None:
    document.line(f"Run {report.run_id[:12]}", "dim")
    document.line(report.summary, "bold")
    if report.missing:
        document.line(f"This leaves out {'; '.join(report.missing)}.", "yellow")
    if report.origin is None:
        document.line("Try fewer words, or name the run with --run.")
        return
    document.quote(report.origin["excerpt"], max_lines=4)
    if report.nearest_excerpt:
        document.line("The nearest thing that it had been given:")
        document.quote(report.nearest_excerpt, max_lines=4)
    document.heading("Path")
    steps = report.path.to_dicts()
    for index, step in enumerate(steps):
        if index < _MAX_STEPS // 2 or index >= len(steps) - _MAX_STEPS // 2:
            _print_step(document, step, report.run_id)
        elif index == _MAX_STEPS // 2:
            document.line(f"… {len(steps) - _MAX_STEPS:,} more steps", "dim", 1)
    if report.given.height:
        document.heading(f"What {report.origin['agent']} had been given")
        for kind, excerpt in report.given.tail(_MAX_GIVEN).iter_rows():
            document.line(truncate(f"{kind}: {excerpt}", document.line_width - 4), indent=1)
    document.line(f"To see all of that step: hoptrace show {report.origin['span_id']}", "dim")


def _print_step(document: Document, step: Row, run_id: str) -> None:
    action = _ACTIONS.get(step["kind"]) or f"got from {step['name']}"
    if step["kind"] == "state":
        action = f"had in {step['name']}"
    where = "" if step["run_id"] == run_id else f", run {step['run_id'][:8]}"
    document.line(f"{step['agent']} {action} [{step['span_id'][:8]}{where}]", "cyan", 1)
    document.line(truncate(step["excerpt"], 2 * document.line_width - 16), indent=2)

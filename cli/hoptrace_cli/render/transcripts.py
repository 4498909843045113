"""Prints what was imported from transcripts, and what those cannot show."""

from datetime import datetime

from hoptrace_analysis.formatting.escape import printable
from hoptrace_analysis.formatting.humanize import plural
from hoptrace_cli.render.output.stderr import note
from hoptrace_collector.importers.import_files import FileReport
from hoptrace_collector.importers.transcripts.importer import Summary

_MAX_WARNINGS = 10


def print_transcripts(name: str, report: FileReport) -> None:
    for program, summary in report.transcripts.items():
        source = f"{plural(summary.conversations, 'conversation')} of {program.name}"
        if not summary.calls and not summary.runs:
            print(printable(f"{name}: nothing new in {source}"), flush=True)
            continue
        print(printable(f"{name}: imported {_additions(summary)} from {source}"))
        print(
            f"Costs are at list prices, and a subscription is billed differently. {program.limits}",
            flush=True,
        )
        if summary.without_sender:
            note(f"{plural(summary.without_sender, 'turn')} had no sender among these transcripts")
    for warning in report.warnings[:_MAX_WARNINGS]:
        note(warning)
    if len(report.warnings) > _MAX_WARNINGS:
        note(f"and {plural(len(report.warnings) - _MAX_WARNINGS, 'more warning')}")


def print_additions(report: FileReport) -> None:
    for program, summary in report.transcripts.items():
        if summary.calls or summary.runs:
            print(f"{datetime.now():%H:%M:%S} {program.name}: {_additions(summary)}", flush=True)


def _additions(summary: Summary) -> str:
    return f"{plural(summary.runs, 'run')} and {plural(summary.calls, 'model call')}"

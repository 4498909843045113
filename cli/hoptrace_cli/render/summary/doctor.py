"""Prints the problems that `doctor` found, each with examples and a fix."""

import shutil
import textwrap

import polars as pl

from hoptrace_analysis.formatting.escape import printable
from hoptrace_analysis.formatting.humanize import plural, truncate
from hoptrace_analysis.reports.doctor.coverage import Coverage
from hoptrace_cli.render.output.terminal import print_text

_MAX_WIDTH = 100
_MAX_EXAMPLE = 200
_INDENT = " " * 10


def all_clear(coverage: Coverage) -> list[str]:
    return [f"No problems found in {plural(coverage.runs, 'run')}.", *_coverage_lines(coverage)]


def _coverage_lines(coverage: Coverage) -> list[str]:
    parts = ("Checked:", coverage.checked), ("Not checked:", coverage.not_checked)
    return [
        line
        for title, items in parts
        if items
        for line in (title, *(f"  {each}" for each in items))
    ]


def print_problems(frame: pl.DataFrame, coverage: Coverage) -> None:
    if frame.is_empty():
        verdict, *lines = all_clear(coverage)
        print_text(verdict, "green")
        print_text("\n".join(map(printable, lines)))
        return
    for row in frame.iter_rows(named=True):
        style = "bold yellow" if row["severity"] == "warning" else "bold"
        print_text(
            f"{row['severity']}: {plural(row['count'], row['unit'])} {row['problem']}", style
        )
        # Print each example unwrapped on its own line, so that it can be copied into prices.toml.
        examples = (printable(truncate(example, _MAX_EXAMPLE)) for example in row["examples"])
        print_text("  such as " + f"\n{_INDENT}".join(examples))
        if row["run_id"]:
            span = f", span {row['span_id']}" if row["span_id"] else ""
            print_text(f"  latest  run {row['run_id'][:12]}{span}")
        width = max(min(shutil.get_terminal_size().columns, _MAX_WIDTH), 40)
        lines = textwrap.wrap(row["remedy"], width - len(_INDENT), break_long_words=False)
        print_text("  fix     " + f"\n{_INDENT}".join(lines) + "\n")
    warnings = (frame["severity"] == "warning").sum()
    counts = plural(int(warnings), "warning"), plural(frame.height - int(warnings), "note")
    print_text(" · ".join((plural(coverage.runs, "run"), *counts)))
    if coverage.runs and not warnings:
        print_text("\n".join(map(printable, _coverage_lines(coverage))))

"""Prints the problems that `doctor` found, each with examples and a fix."""

import shutil
import textwrap

import polars as pl

from hoptrace_analysis.formatting.escape import printable
from hoptrace_analysis.formatting.humanize import plural, truncate
from hoptrace_cli.render.output.terminal import print_text

_MAX_WIDTH = 100
_MAX_EXAMPLE = 200
_INDENT = " " * 10


def no_problems_text(run_count: int) -> str:
    return f"No problems found in {plural(run_count, 'run')}."


def print_problems(frame: pl.DataFrame, run_count: int) -> None:
    if frame.is_empty():
        print_text(no_problems_text(run_count), "green")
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
    print_text(" · ".join((plural(run_count, "run"), *counts)))

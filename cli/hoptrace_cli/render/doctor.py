"""A store's diagnosis."""

import shutil
import textwrap

import polars as pl

from hoptrace_analysis.formatting.humanize import plural, truncate
from hoptrace_cli.render.tables import say
from hoptrace_cli.render.text import printable

_MAX_WIDTH = 100
_MAX_EXAMPLE = 200
_INDENT = " " * 10


def all_is_well(runs: int) -> str:
    return f"No problems found in {plural(runs, 'run')}."


def show(frame: pl.DataFrame, runs: int) -> None:
    if frame.is_empty():
        say(all_is_well(runs), "green")
        return
    for row in frame.iter_rows(named=True):
        style = "bold yellow" if row["severity"] == "warning" else "bold"
        say(f"{row['severity']}: {plural(row['count'], row['unit'])} {row['problem']}", style)
        # One to a line and unbroken, so that a name can be copied into prices.toml.
        examples = (printable(truncate(each, _MAX_EXAMPLE)) for each in row["examples"])
        say("  such as " + f"\n{_INDENT}".join(examples))
        if row["run_id"]:
            span = f", span {row['span_id']}" if row["span_id"] else ""
            say(f"  latest  run {row['run_id'][:12]}{span}")
        width = max(min(shutil.get_terminal_size().columns, _MAX_WIDTH), 40)
        lines = textwrap.wrap(row["remedy"], width - len(_INDENT), break_long_words=False)
        say("  remedy  " + f"\n{_INDENT}".join(lines) + "\n")
    warnings = (frame["severity"] == "warning").sum()
    counts = plural(int(warnings), "warning"), plural(frame.height - int(warnings), "note")
    say(" · ".join((plural(runs, "run"), *counts)))

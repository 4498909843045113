"""Prints the table of runs."""

from collections.abc import Iterator
from functools import partial

import polars as pl
from rich.text import Text

from hoptrace_analysis.formatting.humanize import (
    count,
    duration,
    plural,
    truncate,
)
from hoptrace_analysis.reports.search.matches import TextSearch
from hoptrace_analysis.reports.search.phrase import Phrase
from hoptrace_cli.render.output.stderr import note
from hoptrace_cli.render.output.terminal import Column, Row, marked, print_text, table
from hoptrace_cli.render.summary.common import (
    cost_cell,
    print_footer,
)

_STATUS_STYLES = {
    "ok": "green",
    "error": "red",
    "paused": "cyan",
    "stopped": "magenta",
    "incomplete": "yellow",
}
_QUESTION_CHARS = 100


def print_runs(frame: pl.DataFrame, totals: Row, phrase: Phrase | None = None) -> None:
    _print_table(frame, totals["runs"], "run", phrase)
    print_footer(totals)


def note_search(search: TextSearch, found: int, searched: int, caveat: str | None) -> None:
    if not found:
        hint = "" if search.in_content else "; add --content to search prompts and answers too"
        note(f"searched {plural(searched, 'run')}, and none has {search.phrase.text!r}{hint}")
    if caveat:
        note(caveat)


def print_other_traces(frame: pl.DataFrame, total: int) -> None:
    if frame.height:
        _print_table(frame, total, "trace")
        print_text("")
    print_text(f"{plural(total, 'trace')} with no agent, model call, tool or message")


def _print_table(frame: pl.DataFrame, total: int, noun: str, phrase: Phrase | None = None) -> None:
    ids = frame["run_id"]
    digits = next(n for n in (8, 12, 16, 32) if ids.str.head(n).n_unique() == ids.len())
    columns = [
        Column(noun, lambda r: r["run_id"][:digits], is_text=True),
        Column("name", lambda r: truncate(r["name"], 60), is_text=True),
        Column(
            "started (UTC)", lambda r: f"{r['started_at']:%Y-%m-%d %H:%M:%S}", True, drop_order=1
        ),
        Column("status", lambda r: r["status"], True, lambda r: _STATUS_STYLES[r["status"]]),
        Column("duration", lambda r: duration(r["duration_s"])),
        Column("cost", cost_cell),
        Column("agents", lambda r: count(r["agent_count"]), drop_order=3),
        Column("calls", lambda r: count(r["model_calls"]), drop_order=2),
        Column("repaired", lambda r: "yes" if r["repairs"] else "", True, "yellow", 1),
    ]
    table(columns, frame.iter_rows(named=True), below=partial(_lines_below, phrase))
    if frame.height < total:
        print_text(f"… and {total - frame.height:,} earlier; use --limit to show more", "dim")


def _lines_below(phrase: Phrase | None, row: Row) -> Iterator[Text]:
    """A run's question and the words found in it. As columns, they would crowd out the figures."""
    place = row.get("match_in")
    if row["question"] not in (None, row["name"]) and place != "question":
        yield marked(f"  {truncate(row['question'], _QUESTION_CHARS)}", (), "dim")
    if phrase and place:
        label = {"question": "  ", "content": "  ↳ "}.get(place, f"  ↳ {place}: ")
        found = [(len(label) + a, len(label) + b) for a, b in phrase.find_in(row["match"])]
        yield marked(label + row["match"], found, "dim")

"""Prints the history of each key in a run's shared state."""

import polars as pl

from hoptrace_analysis.formatting.humanize import duration
from hoptrace_cli.render.output.document import Document

_MAX_LINES = 12


def print_state_history(document: Document, writes: pl.DataFrame, is_full: bool) -> None:
    for (state, key), versions in writes.group_by("state", "key", maintain_order=True):
        document.heading(f"{state}[{key}]")
        for write in versions.iter_rows(named=True):
            version = "rejected" if write["rejected"] else f"v{write['version']}"
            when = f"at {duration(write['at_s'])}" if write["at_s"] >= 0 else "in an earlier run"
            notes = [f"{version} {write['operation']} by {write['writer']} {when}"]
            if not write["applied"]:
                notes.append("as returned: the spans do not show the state after it")
            elif write["diff"] == "":
                notes.append("no change")
            if write["overwrote_unread"]:
                notes.append("overwrote a version that it had not read")
            if not write["rejected"] and write["operation"] != "update":
                notes.append(f"read by {', '.join(write['readers']) or 'nobody'}")
            style = "red" if write["overwrote_unread"] or write["rejected"] else "cyan"
            document.line(f"{' · '.join(notes)} [{write['span_id'][:8]}]", style)
            if write["diff"]:
                document.quote(write["diff"], None if is_full else _MAX_LINES)

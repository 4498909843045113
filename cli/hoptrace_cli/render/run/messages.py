"""Prints messages, with replies indented under their parents."""

import polars as pl

from hoptrace_analysis.formatting.humanize import duration
from hoptrace_cli.render.output.document import Document

_MAX_DEPTH = 6
_STATUS_STYLES = {"pending": "yellow", "delivered": "yellow", "failed": "red"}


def print_messages(document: Document, messages: pl.DataFrame) -> None:
    run_id = None
    for message in messages.iter_rows(named=True):
        if message["run_id"] != run_id and not message["depth"]:
            run_id = message["run_id"]
            document.heading(f"Run {run_id[:12]}, {message['sent_at']:%Y-%m-%d} (UTC)")
        recipients = (
            ", ".join(message["receivers"]) or message["addressee"] or message["topic"] or "?"
        )
        waited = (
            f" after {duration(message['wait_s'])}"
            if message["wait_s"] and message["status"] == "read"
            else ""
        )
        notes = [
            message["status"] + waited,
            message["type"],
            message["task_id"] and f"task {message['task_id']}",
        ]
        reply_arrow = "↳ " if message["depth"] else ""
        label = f"{reply_arrow}{message['sent_at']:%H:%M:%S} {message['sender']} → {recipients}"
        indent = 1 + min(message["depth"], _MAX_DEPTH)
        line = f"{label} · {' · '.join(filter(None, notes))} [{message['span_id'][:8]}]"
        document.line(line, _STATUS_STYLES.get(message["status"], "cyan"), indent)
        if message["preview"] is not None:
            document.line(" ".join(message["preview"].split()) or "(empty)", indent=indent + 1)

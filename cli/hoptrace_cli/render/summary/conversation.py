"""Prints runs as a chat: each question and answer, with its cost, findings and scores."""

import polars as pl

from hoptrace_analysis.findings.scores import format_score
from hoptrace_analysis.formatting.humanize import duration, money, one_line, plural
from hoptrace_cli.render.output.document import TerminalDocument

_MAX_LINES = 20
_MAX_FINDINGS = 3


def print_conversation(rows: pl.DataFrame) -> None:
    document = TerminalDocument()
    for row in rows.iter_rows(named=True):
        facts = [
            f"{row['started_at']:%Y-%m-%d %H:%M:%S} UTC",
            f"run {row['run_id'][:12]}",
            row["status"],
            money(row["cost_usd"], row["unpriced_calls"]),
            duration(row["duration_s"]),
        ]
        document.heading(" · ".join(facts))
        for side in ("question", "answer"):
            if row[side]:
                document.line(side.capitalize(), "cyan", 1)
                document.quote(row[side], _MAX_LINES)
            if note := row[f"{side}_note"]:
                document.line(note, "dim", 1)
        for finding in row["findings"][:_MAX_FINDINGS]:
            line = f"{finding['kind']}: {one_line(finding['summary'], 200)}"
            document.line(line, "red" if finding["fails_run"] else "yellow", 1)
        if (rest := len(row["findings"]) - _MAX_FINDINGS) > 0:
            document.line(f"and {plural(rest, 'more finding')}", "dim", 1)
        scores = [
            f"{score['name']} {format_score(score['value'], ',.2f')}"
            for score in row["scores"]
            if score["value"] is not None
        ]
        if scores:
            document.line(f"Scores: {', '.join(scores)}", indent=1)

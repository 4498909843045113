"""Prints the table of scores, and the confirmation of a new score."""

import polars as pl

from hoptrace_analysis.findings.scores import LOW
from hoptrace_analysis.formatting.humanize import count, share
from hoptrace_analysis.reports.compare import change_text
from hoptrace_cli.render.output.terminal import Column, Row, print_text, table

SCORE_LEGEND = f"low: scores under {LOW}. Use `hoptrace postmortem RUN` to examine the worst run."
NO_SCORES = "these runs have no scores; add some with hoptrace.score() or `hoptrace score`"


def print_score_table(frame: pl.DataFrame) -> None:
    def score_column(name: str, drop_order: int = 0) -> Column:
        return Column(
            name, lambda r: change_text.format_value("score", r[name]), drop_order=drop_order
        )

    columns = [
        Column("agent", lambda r: r["agent"] or "(the run)", is_text=True),
        Column("score", lambda r: r["name"], is_text=True),
        score_column("mean"),
        score_column("lowest", 2),
        score_column("highest", 3),
        Column("scores", lambda r: count(r["scores"])),
        Column("low", lambda r: count(r["low"]) if r["low"] else "", style="red"),
        Column("share", lambda r: share(r["low"], r["scores"]), drop_order=1),
        Column("worst run", lambda r: r["worst_run_id"][:8], True, drop_order=1),
    ]
    table(columns, frame.iter_rows(named=True))


def print_recorded_score(score: Row) -> None:
    subject = f"run {score['run_id'][:8]}"
    if score["step_id"]:
        owner = f"{score['agent']}'s " if score["agent"] else ""
        subject = f"{owner}step {score['step_id'][:8]} in {subject}"
    elif score["agent"]:
        subject = f"{score['agent']} in {subject}"
    print_text(f"Scored {subject}: {score['name']} {score['value']:g}")

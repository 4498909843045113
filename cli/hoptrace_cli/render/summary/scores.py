"""Prints the table of scores, one run's comments, and the confirmation of a change."""

import polars as pl

from hoptrace_analysis.dialects.shim import score_comment
from hoptrace_analysis.findings.scores import LOW, Score, format_score
from hoptrace_analysis.formatting.humanize import UNKNOWN, count, share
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


def print_score_history(scores: list[Score]) -> None:
    """Print one run's scores with their comments, each followed by those that it replaced."""
    for score in scores:
        step_id = score.scored_step.span.span_id if score.scored_step else None
        print_text(f"\n{score.step.label}, for {_subject(score.agent, step_id) or 'the run'}")
        for step in (score.step, *score.earlier):
            comment = score_comment(step)
            state = "" if step is score.step else " (replaced)"
            print_text(f"  {_value(step.value)}{state}{f': {comment}' if comment else ''}")


def print_recorded_score(score: Row) -> None:
    print_text(f"Scored {_subject_in_run(score)}: {score['name']} {_value(score['value'])}")


def print_removed_score(score: Row, earlier: Row | None) -> None:
    print_text(f"Removed from {_subject_in_run(score)}: {score['name']} {_value(score['value'])}")
    if earlier:
        print_text(f"The score that it had replaced, {_value(earlier['value'])}, counts again.")


def _value(value: float | None) -> str:
    return UNKNOWN if value is None else format_score(value)


def _subject(agent: str | None, step_id: str | None) -> str | None:
    owner = f"{agent}'s " if agent else ""
    return f"{owner}step {step_id[:8]}" if step_id else agent


def _subject_in_run(score: Row) -> str:
    parts = _subject(score["agent"], score["step_id"]), f"run {score['run_id'][:8]}"
    return " in ".join(filter(None, parts))

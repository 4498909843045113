"""Trends and scores."""

import polars as pl

from hoptrace_analysis.findings.scores import LOW
from hoptrace_analysis.formatting.humanize import count, percent, plural, share
from hoptrace_analysis.reports.compare import change_text
from hoptrace_analysis.reports.compare.trends import Trends
from hoptrace_cli.render.changes import INTERVALS, change_table
from hoptrace_cli.render.reports import channel, summary
from hoptrace_cli.render.tables import Column, Row, heading, say, table

SCORE_LEGEND = f"low: under {LOW}. `hoptrace postmortem RUN` explains the worst run."
NO_SCORES = "these runs have no scores; give some with hoptrace.score() or `hoptrace score`"
_MOST_ROWS = 10


def trends(found: Trends, totals: Row) -> None:
    if found.after is None:
        say("There are too few runs to show an agent changing.")
    else:
        halves = f"the last {plural(found.runs_after, 'run')} against the {found.runs_before:,}"
        say(f"Agents: {halves} before", "bold")
        say(f"{found.before} → {found.after}", "dim")
        if found.changes.height:
            change_table(found.changes.to_dicts())
            say(INTERVALS, "dim")
        else:
            say("These runs show no clear change in any agent's cost, time, errors or scores.")
    if found.unpriced_agents:
        names = ", ".join(found.unpriced_agents)
        say(f"Unpriced calls hide any change in the cost of {names}.", "yellow")

    heading("Scores, most often low first")
    if found.scores.height:
        score_table(found.scores.head(_MOST_ROWS))
        _say_rest(found.scores)
    else:
        say(f"{NO_SCORES[0].upper()}{NO_SCORES[1:]}.")

    heading("Handoffs that fail most")
    if found.handoffs.height:
        _handoff_table(found.handoffs.head(_MOST_ROWS))
        _say_rest(found.handoffs)
    else:
        say("None failed.")
    summary(totals, has_cost=False)


def _say_rest(frame: pl.DataFrame) -> None:
    if frame.height > _MOST_ROWS:
        say(f"… and {frame.height - _MOST_ROWS:,} more; --format csv has them all", "dim")


def _handoff_table(frame: pl.DataFrame) -> None:
    columns = [
        Column("handoff", lambda r: f"{r['sender']} → {r['receiver']}", is_text=True),
        Column("channel", lambda r: channel(r["channel"]), is_text=True),
        Column("count", lambda r: count(r["count"])),
        Column("errors", lambda r: count(r["errors"]), style="red"),
        Column("rate", lambda r: percent(r["error_rate"])),
    ]
    table(columns, frame.iter_rows(named=True))


def score_table(frame: pl.DataFrame) -> None:
    def figure(name: str, expendable: int = 0) -> Column:
        return Column(name, lambda r: change_text.value("score", r[name]), expendable=expendable)

    columns = [
        Column("agent", lambda r: r["agent"] or "(the run)", is_text=True),
        Column("score", lambda r: r["name"], is_text=True),
        figure("mean"),
        figure("lowest", 2),
        figure("highest", 3),
        Column("scores", lambda r: count(r["scores"])),
        Column("low", lambda r: count(r["low"]) if r["low"] else "", style="red"),
        Column("share", lambda r: share(r["low"], r["scores"]), expendable=1),
        Column("worst run", lambda r: r["worst_run_id"][:8], True, expendable=1),
    ]
    table(columns, frame.iter_rows(named=True))


def given(score: Row) -> None:
    subject = f"run {score['run_id'][:8]}"
    if score["step_id"]:
        whose = f"{score['agent']}'s " if score["agent"] else ""
        subject = f"{whose}step {score['step_id'][:8]} in {subject}"
    elif score["agent"]:
        subject = f"{score['agent']} in {subject}"
    say(f"Scored {subject}: {score['name']} {score['value']:g}")


def in_one_frame(found: Trends) -> pl.DataFrame:
    names = ("changes", "scores", "handoffs")
    parts: list[pl.DataFrame] = [
        getattr(found, name).select(pl.lit(name).alias("section"), pl.all()) for name in names
    ]
    # Both have a column `low`, and they mean different things.
    parts[1] = parts[1].rename({"low": "low_scores"})
    return pl.concat(parts, how="diagonal_relaxed")

"""A post-mortem in the terminal."""

import polars as pl

from hoptrace_cli.show import reports
from hoptrace_cli.show.tables import Column, Row, heading, say, table
from hoptrace_cli.show.text import duration, money, plural, printable, share
from hoptrace_collector import Postmortem

_MAX_FINDINGS = 10
_MAX_STRETCHES = 20
_MAX_ROWS = 20
_TIMELINE_CELLS = 24
# Stretches below this share of the run are summed in one line.
_NOTABLE = 0.005


def show(report: Postmortem) -> None:
    simulated = " (simulated)" if report.tags.get("simulated") == "true" else ""
    say(printable(f"Run {report.run_id}  {report.name}{simulated}"), "bold")
    say(
        f"{report.status} · {duration(report.duration_s)} · "
        f"{money(report.cost_usd, report.unpriced_calls)} · "
        f"{plural(report.agent_count, 'agent')} · "
        f"{plural(report.model_calls, 'model call')} · {report.started_at:%Y-%m-%d %H:%M:%S} UTC",
        reports.STATUS_STYLES[report.status],
    )
    reports.warn_of_unpriced(report.unpriced_calls)
    _findings(report)
    if report.repairs:
        heading("Repaired")
        for repair in report.repairs:
            say(printable(repair), "yellow")
    _critical_path(report)
    totals = {name: getattr(report, name) for name in ("cost_usd", "unpriced_calls", "duration_s")}
    for title, frame, print_table in (
        ("Agents", report.agents, reports.agent_table),
        ("Handoffs", report.handoffs, reports.handoff_table),
    ):
        if frame.height:
            heading(title)
            print_table(frame, totals, _MAX_ROWS)


def _findings(report: Postmortem) -> None:
    findings = report.findings
    if findings.is_empty():
        return
    heading("Findings")
    for finding in findings.head(_MAX_FINDINGS).iter_rows(named=True):
        verb = "Failed in" if finding["fails_run"] else "Handled error in"
        if finding["kind"] == "incomplete_trace":
            verb = "Incomplete, at"
        wasted = f", {money(finding['wasted_usd'])} wasted" if finding["wasted_usd"] else ""
        summary = reports.clipped(finding["summary"], 300)
        line = f"{verb} {finding['agent']}: {summary} [span {finding['span_id']}{wasted}]"
        say(printable(line), "red" if finding["fails_run"] else "")
    if findings.height > _MAX_FINDINGS:
        say(f"… and {findings.height - _MAX_FINDINGS:,} more; --format json has them all", "dim")


def _critical_path(report: Postmortem) -> None:
    path, whole = report.critical_path, report.duration_s
    if path.is_empty():
        return
    waiting = path.filter(pl.col("kind") == "wait")["seconds"].sum()
    waits = f", {duration(float(waiting))} of it waiting" if waiting else ""
    heading(f"Critical path: {duration(whole)}{waits}")
    stretches = _stretches(path)
    shown = stretches.filter(pl.col("seconds") >= whole * _NOTABLE)
    shown = (
        (shown if shown.height else stretches).top_k(_MAX_STRETCHES, by="seconds").sort("start_s")
    )

    def timeline(row: Row) -> str:
        first = min(round(row["start_s"] / whole * _TIMELINE_CELLS), _TIMELINE_CELLS - 1)
        last = round((row["start_s"] + row["seconds"]) / whole * _TIMELINE_CELLS)
        return " " * first + ("░" if row["kind"] == "wait" else "█") * max(last - first, 1)

    def style(row: Row) -> str:
        return "yellow" if row["kind"] == "wait" else "cyan"

    columns = [
        Column("at", lambda r: duration(r["start_s"])),
        Column("took", lambda r: duration(r["seconds"])),
        Column("share", lambda r: share(r["seconds"], whole)),
        Column("", timeline, True, style, expendable=1),
        Column("what", _what, is_text=True),
    ]
    table(columns, shown.iter_rows(named=True))
    if rest := stretches.height - shown.height:
        seconds = max(whole - float(shown["seconds"].sum()), 0)
        say(f"… and {plural(rest, 'shorter step')}, {duration(seconds)} in all", "dim")


def _stretches(path: pl.DataFrame) -> pl.DataFrame:
    """An agent's unbroken work is one line, named for the span that took the most of it."""
    same = pl.struct("kind", "agent", "sender", "channel").rle_id().alias("stretch")
    return path.group_by(same, maintain_order=True).agg(
        pl.col("kind", "agent", "sender", "channel", "start_s").first(),
        pl.col("seconds").sum(),
        pl.col("name").get(pl.col("seconds").arg_max()),
        is_mostly=pl.col("seconds").max() > pl.col("seconds").sum() / 2,
    )


def _what(row: Row) -> str:
    if row["sender"] is not None:
        return f"wait: {row['sender']} → {row['agent']} ({reports.channel(row['channel'])})"
    if row["kind"] == "wait":
        return f"wait: {row['agent']}"
    is_telling = row["is_mostly"] and not row["name"].endswith(row["agent"])
    return (
        f"{row['agent']}: {reports.clipped(row['name'], 50)}" if is_telling else str(row["agent"])
    )

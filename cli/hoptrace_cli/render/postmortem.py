"""A post-mortem for reading. An ordinary run's fits on a screen."""

import polars as pl

from hoptrace_analysis.formatting.humanize import duration, money, plural, share, truncate
from hoptrace_analysis.rootcause.verdict import VerdictKind
from hoptrace_cli.render import critical_path, reports
from hoptrace_cli.render.pages import Page
from hoptrace_cli.render.tables import Row
from hoptrace_collector import Postmortem

_MAX_FINDINGS = 8
_MAX_TURNS = 12
_MAX_ITEMS = 3
_MAX_HOPS = 8
_MAX_ROWS = 30
_SHORT_WAIT_S = 0.01
_COLOURS = {VerdictKind.FAILED: "red", VerdictKind.HEALTHY: "green"}


def show(page: Page, report: Postmortem, is_full: bool) -> None:
    simulated = " (simulated)" if report.tags.get("simulated") == "true" else ""
    figures = f"{duration(report.duration_s)} · {money(report.cost_usd, report.unpriced_calls)}"
    page.line(
        f"Run {report.run_id[:12]} · {report.name}{simulated} · {report.status} · {figures} · "
        f"{report.started_at:%Y-%m-%d %H:%M} UTC",
        "dim",
    )
    _verdict(page, report)
    _findings(page, report, None if is_full else _MAX_FINDINGS)
    _story(page, report, is_full)
    critical_path.show(page, report)
    _money(page, report, is_full)
    if report.repairs:
        page.heading("Repaired")
        for repair in report.repairs[: None if is_full else _MAX_ITEMS]:
            page.line(repair, "yellow", 1)


def _verdict(page: Page, report: Postmortem) -> None:
    colour = _COLOURS.get(report.verdict_kind, "yellow")
    page.line(truncate(report.verdict, 600), f"bold {colour}")
    if report.suspects.height:
        first, *others = report.suspects.to_dicts()
        if first["excerpt"] is not None:
            page.quote(first["excerpt"], max_lines=4)
        if report.chain.height:
            page.line(f"Chain: {_chain(report.chain.to_dicts())}")
        parts = [f"Suspect: {first['agent']}, {first['confidence']} confidence"]
        if others:
            parts.append(f"then {', '.join(other['agent'] for other in others)}")
        if report.wasted_usd:
            parts.append(
                f"wasted {money(report.wasted_usd)} ({share(report.wasted_usd, report.cost_usd)})"
            )
        page.line(" · ".join([*parts, f"hoptrace show {first['span_id']}"]))
    if report.read_first.height:
        page.line("Read first:")
        for hop in report.read_first.head(_MAX_ITEMS).iter_rows(named=True):
            lead = f"{hop['sender']} → {hop['receiver']} ({hop['channel']}, span {hop['span_id']})"
            page.line(_with_payload(page, lead, hop), indent=1)


def _chain(hops: list[Row]) -> str:
    steps = [f"→ ({reports.channel(hop['channel'])}) {hop['receiver']}" for hop in hops]
    if len(steps) > _MAX_HOPS:
        steps[3:-3] = [f"→ … {len(steps) - 6:,} more"]
    return " ".join([hops[0]["sender"], *steps])


def _with_payload(page: Page, lead: str, row: Row) -> str:
    if row["payload"] is None:
        return lead
    return f"{lead}: {truncate(row['payload'] or '(empty)', max(page.room - len(lead) - 8, 24))}"


def _findings(page: Page, report: Postmortem, limit: int | None) -> None:
    findings = report.findings
    if findings.is_empty():
        return
    page.heading("Findings")
    for f in findings.head(limit or findings.height).iter_rows(named=True):
        kind = "handled error" if f["kind"] == "error" and not f["fails_run"] else f["kind"]
        where = f" in {f['agent']}" if f["kind"] == "error" else ""
        wasted = f", {money(f['wasted_usd'])} wasted" if f["wasted_usd"] else ""
        text = f"{kind}{where}: {truncate(f['summary'], 300)} [{f['span_id'][:8]}{wasted}]"
        page.line(text, "red" if f["fails_run"] else "", 1)
    if limit and findings.height > limit:
        page.line(f"… and {findings.height - limit:,} more; --full shows them", "dim", 1)


def _story(page: Page, report: Postmortem, is_full: bool) -> None:
    turns = report.story.with_row_index()
    if turns.is_empty():
        return
    page.heading("Story")
    if not is_full and turns.height > _MAX_TURNS:
        # The turns that failed or carried the fault, then the longest.
        carried = pl.element().struct.field("span_id").is_in(report.chain["span_id"].to_list())
        matters = pl.col("error").is_not_null() | pl.col("received").list.eval(carried).list.any()
        turns = turns.top_k(_MAX_TURNS, by=[matters, "seconds"]).sort("index")
    for turn in turns.iter_rows(named=True):
        figures = f"took {duration(turn['seconds'])}, {money(turn['cost_usd'])}"
        page.line(
            f"{turn['agent']} at {duration(turn['start_s'])}, {figures} [{turn['span_id'][:8]}]",
            "cyan",
            1,
        )
        for line in _doings(page, turn, None if is_full else _MAX_ITEMS):
            page.line(line, indent=2)
        if turn["error"]:
            page.line(truncate(f"failed: {turn['error']}", page.room - 6), "red", 2)
    if left_out := report.story.height - turns.height:
        page.line(f"… and {plural(left_out, 'other turn')}; --full shows them", "dim", 1)


def _doings(page: Page, turn: Row, limit: int | None) -> list[str]:
    """A payload is shown where it is produced, unless nothing in the story produces it."""
    got = []
    lines = []
    for each in turn["received"]:
        if each["channel"] in ("entry", "call"):
            lead = "was given" if each["channel"] == "entry" else f"called by {each['sender']}"
            lines += (
                [_with_payload(page, lead, each)]
                if each["payload"] or each["channel"] == "call"
                else []
            )
        else:
            waited = (
                f", waited {duration(each['wait_s'])}" if each["wait_s"] >= _SHORT_WAIT_S else ""
            )
            got.append(f"{each['sender']} ({reports.channel(each['channel'])}{waited})")
    if got:
        more = f" and {len(got) - limit} more" if limit and len(got) > limit else ""
        lines.append(f"got from {', '.join(got[:limit])}{more}")
    lines += [_with_payload(page, each["what"], each) for each in turn["produced"][:limit]]
    return lines + (["…"] if limit and len(turn["produced"]) > limit else [])


def _money(page: Page, report: Postmortem, is_full: bool) -> None:
    totals = {name: getattr(report, name) for name in ("cost_usd", "unpriced_calls", "duration_s")}
    page.heading(f"Money: {money(report.cost_usd, report.unpriced_calls)}")
    if report.unpriced_calls:
        page.line(
            f"It lacks {plural(report.unpriced_calls, 'unpriced call')}; see `hoptrace doctor`.",
            "yellow",
        )
    if is_full:
        for frame, lay_out in (
            (report.agents, reports.agent_table),
            (report.handoffs, reports.handoff_table),
        ):
            if frame.height:
                lay_out(frame, totals, _MAX_ROWS, page.table)
        return
    named = report.handoffs.with_columns(agent=pl.format("{} → {}", "sender", "receiver"))
    for title, frame in (("by agent", report.agents), ("by handoff", named)):
        paid = frame.filter(pl.col("cost_usd").fill_null(1) > 0).head(4).iter_rows(named=True)
        parts = [
            f"{r['agent']} {money(r['cost_usd'], r['unpriced_calls'])} "
            f"{share(r['cost_usd'], report.cost_usd)}"
            for r in paid
        ]
        if parts:
            page.line(f"{title}: {' · '.join(part.strip() for part in parts)}", indent=1)

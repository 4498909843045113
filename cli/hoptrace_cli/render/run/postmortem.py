"""Prints a post-mortem. A typical run's fits on one screen."""

import polars as pl

from hoptrace_analysis.findings import KINDS
from hoptrace_analysis.formatting.humanize import duration, money, one_line, plural, share, truncate
from hoptrace_analysis.reports.run.turn_history import output_label
from hoptrace_analysis.rootcause.verdict import VerdictKind
from hoptrace_cli.render.output.document import Document
from hoptrace_cli.render.output.terminal import Row
from hoptrace_cli.render.run.critical_path import print_critical_path
from hoptrace_cli.render.summary.agents import print_agent_table
from hoptrace_cli.render.summary.common import channel_label
from hoptrace_cli.render.summary.handoffs import print_handoff_table
from hoptrace_collector import Postmortem

_MAX_FINDINGS = 8
_MAX_TURNS = 12
_MAX_ITEMS = 3
_MAX_STEPS = 6
_MAX_HOPS = 8
_MAX_ROWS = 30
_SHORT_WAIT_S = 0.01
_COLOURS = {VerdictKind.FAILED: "red", VerdictKind.NO_FINDING: ""}


def print_postmortem(document: Document, report: Postmortem, is_full: bool) -> None:
    simulated = " (simulated)" if report.tags.get("simulated") == "true" else ""
    figures = f"{duration(report.duration_s)} · {money(report.cost_usd, report.unpriced_calls)}"
    document.line(
        f"Run {report.run_id[:12]} · {report.name}{simulated} · {report.status} · {figures} · "
        f"{report.started_at:%Y-%m-%d %H:%M} UTC",
        "dim",
    )
    _print_verdict(document, report)
    _print_findings(document, report, None if is_full else _MAX_FINDINGS)
    _print_turns(document, report, is_full)
    print_critical_path(document, report)
    _print_cost(document, report, is_full)
    if report.repairs:
        document.heading("Repairs to the trace")
        for repair in report.repairs[: None if is_full else _MAX_ITEMS]:
            document.line(repair, "yellow", 1)


def _print_verdict(document: Document, report: Postmortem) -> None:
    kind, headline, details = report.verdict_parts
    document.line(one_line(headline, 600), f"bold {_COLOURS.get(kind, 'yellow')}".strip())
    if report.suspects.height:
        first, *others = report.suspects.to_dicts()
        if first["excerpt"] is not None:
            document.quote(first["excerpt"], max_lines=4)
        if report.chain.height:
            document.line(f"Chain: {_format_chain(report.chain.to_dicts())}")
        parts = [f"Suspect: {first['agent']}, {first['confidence']} confidence"]
        if report.wasted_usd:
            wasted = money(report.wasted_usd, report.unpriced_calls)
            parts.append(f"wasted {wasted} ({share(report.wasted_usd, report.cost_usd)})")
        document.line(" · ".join([*parts, f"hoptrace show {first['span_id']}"]))
        for rank, other in enumerate(others, 2):
            where = f" [{other['agent']}, {other['confidence']}, {other['span_id'][:8]}]"
            reason = one_line(other["reason"], max(document.line_width - len(where) - 6, 40))
            document.line(f"{rank}. {reason}{where}", indent=1)
    for sentence in details:
        document.line(sentence)
    if report.read_first.height and report.suspects.height < 2:
        document.line("Check these first:")
        for hop in report.read_first.head(_MAX_ITEMS).iter_rows(named=True):
            label = f"{hop['sender']} → {hop['receiver']} ({hop['channel']}, span {hop['span_id']})"
            document.line(_with_payload(document, label, hop), indent=1)


def _format_chain(hops: list[Row]) -> str:
    steps = [f"→ ({channel_label(hop['channel'])}) {hop['receiver']}" for hop in hops]
    if len(steps) > _MAX_HOPS:
        steps[3:-3] = [f"→ … {len(steps) - 6:,} more"]
    return " ".join([hops[0]["sender"], *steps])


def _with_payload(document: Document, label: str, row: Row) -> str:
    if row["payload"] is None:
        return label
    payload_width = max(document.line_width - len(label) - 8, 24)
    return f"{label}: {truncate(row['payload'] or '(empty)', payload_width)}"


def _print_findings(document: Document, report: Postmortem, limit: int | None) -> None:
    findings = report.findings
    if findings.is_empty():
        return
    document.heading("Findings")
    for finding in findings.head(limit or findings.height).iter_rows(named=True):
        kind = (
            "handled error"
            if finding["kind"] == "error" and not finding["fails_run"]
            else finding["kind"]
        )
        where = f" in {finding['agent']}" if finding["kind"] == "error" else ""
        usd = finding["wasted_usd"]
        is_estimate = KINDS[finding["kind"]].is_estimate
        about = "an estimated " if is_estimate else ""
        wasted = f", {about}{money(usd, report.unpriced_calls)} wasted" if usd else ""
        text = (
            f"{kind}{where}: {one_line(finding['summary'], 300)} [{finding['span_id'][:8]}{wasted}]"
        )
        document.line(text, "red" if finding["fails_run"] else "", 1)
        if is_estimate and finding["excerpt"]:  # It is never a suspect, so nothing else shows this.
            document.quote(finding["excerpt"], max_lines=6)
    if limit and findings.height > limit:
        document.line(f"… and {findings.height - limit:,} more; use --full to show all", "dim", 1)


def _print_turns(document: Document, report: Postmortem, is_full: bool) -> None:
    turns = report.story.with_row_index()
    if turns.is_empty():
        return
    document.heading("Turns")
    if not is_full and turns.height > _MAX_TURNS:
        # Keep the turns that failed or are on the causal chain, and then the longest ones.
        is_in_chain = pl.element().struct.field("span_id").is_in(report.chain["span_id"].to_list())
        is_relevant = (
            pl.col("error").is_not_null() | pl.col("received").list.eval(is_in_chain).list.any()
        )
        turns = turns.top_k(_MAX_TURNS, by=[is_relevant, "seconds"]).sort("index")
    for turn in turns.iter_rows(named=True):
        figures = (
            f"took {duration(turn['seconds'])}, {money(turn['cost_usd'], turn['unpriced_calls'])}"
        )
        document.line(
            f"{turn['agent']} at {duration(turn['start_s'])}, {figures} [{turn['span_id'][:8]}]",
            "cyan",
            1,
        )
        for line in _turn_lines(document, turn, None if is_full else _MAX_ITEMS):
            document.line(line, indent=2)
        if turn["error"]:
            document.line(one_line(f"failed: {turn['error']}", document.line_width - 6), "red", 2)
    if hidden := report.story.height - turns.height:
        document.line(f"… and {plural(hidden, 'other turn')}; use --full to show all", "dim", 1)


def _turn_lines(document: Document, turn: Row, limit: int | None) -> list[str]:
    """Describe what a turn received and produced.

    A payload is shown with the turn that produced it. The input of an entry or a call has no such
    turn, so it is shown with the receiver.
    """
    senders = []
    lines = []
    for handoff in turn["received"]:
        sender, channel, wait_s = handoff["sender"], handoff["channel"], handoff["wait_s"]
        if channel == "call":
            lines.append(_with_payload(document, f"called by {sender}", handoff))
        elif channel != "entry":
            waited = f", waited {duration(wait_s)}" if wait_s >= _SHORT_WAIT_S else ""
            senders.append(f"{sender} ({channel_label(channel)}{waited})")
        elif handoff["payload"]:
            lines.append(_with_payload(document, "input", handoff))
    if senders:
        more = f" and {len(senders) - limit} more" if limit and len(senders) > limit else ""
        lines.append(f"received from {', '.join(senders[:limit])}{more}")
    steps = turn["steps"]
    returned = {item["payload"] for item in turn["produced"] if item["what"] == "returned"}
    if steps and steps[-1]["kind"] == "model" and not steps[-1]["error"]:
        steps = steps[:-1] if steps[-1]["output"] in (None, *returned) else steps
    step_lines = [line for step in steps if (line := _step_line(document, step))]
    if limit and len(step_lines) > _MAX_STEPS:
        step_lines[_MAX_STEPS // 2 : -_MAX_STEPS // 2] = ["… more steps; use --full to show them"]
    lines += step_lines
    lines += [
        _with_payload(document, output_label(item), item) for item in turn["produced"][:limit]
    ]
    return lines + (["…"] if limit and len(turn["produced"]) > limit else [])


def _step_line(document: Document, step: Row) -> str | None:
    width = document.line_width - 6
    outcome = one_line(f"failed: {step['error']}", width) if step["error"] else step["output"]
    if step["kind"] == "gap":
        return f"… {step['name']}"
    if step["kind"] == "model":
        return outcome and truncate(
            f"model {outcome}" if step["error"] else f"said: {outcome}", width
        )
    action = {"delegate": "asked {}", "code": "ran"}.get(step["kind"], "called {}")
    request = truncate(f"{action.format(step['name'])} {step['input'] or ''}".rstrip(), width // 2)
    return request if outcome is None else truncate(f"{request} → {outcome or '(empty)'}", width)


def _print_cost(document: Document, report: Postmortem, is_full: bool) -> None:
    totals = {name: getattr(report, name) for name in ("cost_usd", "unpriced_calls", "duration_s")}
    document.heading(f"Cost: {money(report.cost_usd, report.unpriced_calls)}")
    if report.unpriced_calls:
        document.line(
            f"Excludes {plural(report.unpriced_calls, 'unpriced call')}; see `hoptrace doctor`.",
            "yellow",
        )
    if is_full:
        for frame, print_table in (
            (report.agents, print_agent_table),
            (report.handoffs, print_handoff_table),
        ):
            if frame.height:
                print_table(frame, totals, _MAX_ROWS, document.table)
        return
    labelled_handoffs = report.handoffs.with_columns(
        agent=pl.format("{} → {}", "sender", "receiver")
    )
    for title, frame in (("by agent", report.agents), ("by handoff", labelled_handoffs)):
        top_rows = frame.filter(pl.col("cost_usd").fill_null(1) > 0).head(4).iter_rows(named=True)
        parts = [
            f"{r['agent']} {money(r['cost_usd'], r['unpriced_calls'])} "
            f"{share(r['cost_usd'], report.cost_usd)}"
            for r in top_rows
        ]
        if parts:
            document.line(f"{title}: {' · '.join(part.strip() for part in parts)}", indent=1)

"""The Post-mortem page's tab bar, and its tabs for findings, turns, handoffs and cost."""

from collections.abc import Callable
from functools import partial

import polars as pl

from hoptrace_analysis.findings import KINDS
from hoptrace_analysis.formatting.humanize import count, duration
from hoptrace_analysis.model import Handoff, Step
from hoptrace_analysis.reports.run.turn_content import payload_of
from hoptrace_analysis.reports.run.turn_history import may_be_shortened, whole_turn
from hoptrace_dashboards.components import labels, sorting, verdict_text
from hoptrace_dashboards.components.folds import Folds, fold_key
from hoptrace_dashboards.components.layout import Column, Row, placeholder, share_bar, table
from hoptrace_dashboards.components.payloads import one_line, quotation
from hoptrace_dashboards.components.story import tell_turn
from hoptrace_dashboards.markup import Content, Node, el, join_parts
from hoptrace_dashboards.pages.postmortem.messages_tab import messages_tab
from hoptrace_dashboards.pages.postmortem.scores_tab import count_scores, scores_tab
from hoptrace_dashboards.pages.postmortem.state_tab import state_tab
from hoptrace_dashboards.pages.postmortem.step_list import list_steps
from hoptrace_dashboards.pages.postmortem.step_table import format_offset, step_table
from hoptrace_dashboards.pages.postmortem.steps_tab import steps_tab
from hoptrace_dashboards.state.page_context import PageContext
from hoptrace_dashboards.state.run_cache import RunDetails

_MAX_ROWS = 30
_NO_FINDINGS = (
    "The checks found no error, waste, bad payload or unsourced claim. "
    "They cannot show that the answer is right."
)
Tab = Callable[[PageContext, RunDetails, Step], Content]


def tab_card(context: PageContext, run: RunDetails, selected: Step) -> Node:
    report = run.report
    tabs: dict[str, tuple[str, int | None, Tab]] = {
        "findings": ("Findings", report.findings.height, _findings),
        "turns": ("Turns", report.story.height, _turns),
        "handoffs": ("Handoffs", len(run.loaded.run.handoffs), _handoffs),
        "messages": ("Messages", len(run.messages), messages_tab),
        "cost": ("Cost and time", None, _cost_and_time),
        "state": ("State", None, state_tab),
        "scores": ("Scores", count_scores(context, run), scores_tab),
        "steps": ("Steps", len(list_steps(context.address, run, selected).steps), steps_tab),
    }
    default = "findings" if report.findings.height else "handoffs"
    active = context.address.choice("tab", [default, *tabs])
    links = (
        el(
            "a",
            title,
            el("span.count", count(number)) if number else None,
            href=context.address.link_with(tab=name, page=None, find=None),
            aria_current="true" if name == active else None,
        )
        for name, (title, number, _) in tabs.items()
    )
    body = el("div", tabs[active][2](context, run, selected), key=active)
    return el("section.card", el("nav.tabs", links, aria_label="About this run"), body)


def _findings(context: PageContext, run: RunDetails, selected: Step) -> Content:
    report, folds = run.report, Folds(context.address)
    repairs = [el("p.note", "Repaired: ", folds.cut(note, 300)) for note in report.repairs]
    if report.findings.is_empty():
        return [placeholder(_NO_FINDINGS), repairs]

    def wasted(row: Row) -> Content:
        unpriced = sum(
            call.is_unpriced for call in run.loaded.run.findings[row["index"]].wasted_calls
        )
        if not row["wasted_usd"] and not unpriced:
            return None
        note = el("span.note", " (estimate)") if KINDS[row["kind"]].is_estimate else None
        return [labels.cost(row["wasted_usd"], unpriced), note]

    columns = [
        Column("Finding", lambda r: labels.finding(r["kind"], r["fails_run"]), "tight"),
        Column("Agent", lambda r: labels.agent(context, r["agent"], False), "name"),
        Column(
            "Summary", lambda r: [folds.cut(r["summary"], 300), quotation(r["excerpt"])], "prose"
        ),
        Column("Wasted", wasted),
    ]
    rows, pager = sorting.paginate(context.address, report.findings.with_row_index())
    listing = step_table(context, run, selected, columns, rows, "cause_span_id")
    advice = (
        el("p.note", el("b", title, ": "), text)
        for title, text in labels.finding_advice(row["kind"] for row in rows).items()
    )
    waste = verdict_text.waste(report, run.unpriced_waste)
    return [listing, pager, waste and el("p.note.waste", waste), el(".advice", advice), repairs]


def _turns(context: PageContext, run: RunDetails, selected: Step) -> Content:
    def step_url(span_id: str | None) -> str | None:
        return run.step_url(context.address, span_id)

    def item(turn: Row) -> Node:
        folds, key = Folds(context.address), fold_key("turn", turn["span_id"])
        is_whole, can_expand = folds.is_open(key), may_be_shortened(turn)
        turn = whole_turn(run.loaded, turn["span_id"]) if is_whole else turn
        facts: list[Content] = [
            f"at {format_offset(turn['start_s'])}",
            f"took {duration(turn['seconds'])}",
            labels.cost(turn["cost_usd"], turn["unpriced_calls"]),
        ]
        agent = el("a", labels.agent(context, turn["agent"], False), href=step_url(turn["span_id"]))
        start = selected.turn.start_step
        return el(
            ".told-turn",
            el(".item-header", agent, el("span.faint", join_parts(facts))),
            tell_turn(turn, step_url, partial(folds.toggle, key)),
            folds.toggle(key, "Show less" if is_whole else "Show the whole turn")
            if can_expand
            else None,
            kind="selected" if start and start.span.span_id == turn["span_id"] else None,
        )

    rows, pager = sorting.paginate(context.address, run.report.story)
    return [map(item, rows) if rows else placeholder("No agent took a turn."), pager]


def _handoffs(context: PageContext, run: RunDetails, selected: Step) -> Content:
    def row(handoff: Handoff) -> Row:
        step = handoff.payload_step or handoff.source or handoff.target
        return {"handoff": handoff, "span_id": step and step.span.span_id}

    def channel_cell(handoff: Handoff) -> Content:
        outcome = "failed" if handoff.failed else handoff.status if handoff.turn is None else None
        flag = outcome and el("span.tag", outcome, kind="bad" if outcome == "failed" else "warn")
        return [labels.channel(handoff.channel.value), " ", flag]

    def column(title: str, cell: Callable[[Handoff], Content], kind: str = "n") -> Column:
        return Column(title, lambda row: cell(row["handoff"]), kind)

    columns = [
        column("Handoff", lambda h: labels.route(context, h.sender, h.receiver), "name"),
        column("Channel", channel_cell, "tight"),
        column("Payload", lambda h: one_line(payload_of(run.loaded, h), 110), "prose words"),
        column("At", lambda h: format_offset(run.loaded.offset_s(h.sent_ns))),
        column("Wait", lambda h: duration(h.wait_ns / 1e9) if h.turn else ""),
    ]
    handoffs = sorted(run.loaded.run.handoffs, key=lambda handoff: handoff.sent_ns)
    page, pager = sorting.page_slice(context.address, len(handoffs))
    rows = [row(handoff) for handoff in handoffs[page]]
    return [
        step_table(context, run, selected, columns, rows, "span_id")
        if rows
        else placeholder("None."),
        pager,
    ]


def _cost_and_time(context: PageContext, run: RunDetails, _: Step) -> Content:
    report, folds = run.report, Folds(context.address)

    def breakdown(
        title: str, name_cell: Callable[[Row], Content], colour_column: str, rows: pl.DataFrame
    ) -> Content:
        def bar(row: Row, name: str, total: float | None) -> Node:
            return share_bar(row[name], total, labels.agent_style(context, row[colour_column]))

        columns = [
            Column(title, name_cell, "name"),
            Column("Cost", lambda r: labels.cost(r["cost_usd"], r["unpriced_calls"])),
            Column("", lambda r: bar(r, "cost_usd", report.cost_usd), "bar"),
            Column("Critical path", lambda r: duration(r["critical_s"])),
            Column("", lambda r: bar(r, "critical_s", report.duration_s), "bar"),
        ]
        key, rest = fold_key("breakdown", title), rows.height - _MAX_ROWS
        shown = rows if folds.is_open(key) else rows.head(_MAX_ROWS)
        more = folds.toggle(key, f"{count(rest)} more") if rest > 0 else None
        return [table(columns, shown.iter_rows(named=True)), more]

    return el(
        ".breakdown",
        breakdown("Agent", lambda r: labels.agent(context, r["agent"]), "agent", report.agents),
        breakdown("Handoff", lambda r: labels.handoff(context, r), "receiver", report.handoffs)
        if report.handoffs.height
        else None,
    )

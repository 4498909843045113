"""The Post-mortem page's tabs: findings, turns, handoffs, cost, state, scores and steps."""

from collections.abc import Callable

import polars as pl

from hoptrace_analysis.dialects.shim import score_comment
from hoptrace_analysis.findings import KINDS
from hoptrace_analysis.findings.scores import Score
from hoptrace_analysis.formatting.humanize import count, duration, truncate
from hoptrace_analysis.model import Handoff, Role, Step
from hoptrace_analysis.model.attributes import parse_json
from hoptrace_analysis.reports.periods import to_datetime
from hoptrace_analysis.reports.run.state_history import build_state_history
from hoptrace_analysis.reports.run.turn_content import payload_of
from hoptrace_dashboards.components import controls, labels, sorting, verdict_text
from hoptrace_dashboards.components.layout import Column, Row, placeholder, share_bar, table
from hoptrace_dashboards.components.payloads import one_line, quotation
from hoptrace_dashboards.components.story import tell_turn
from hoptrace_dashboards.markup import Content, Node, el, join_parts
from hoptrace_dashboards.pages.postmortem.step import step_kind
from hoptrace_dashboards.state.page_context import PageContext
from hoptrace_dashboards.state.run_cache import RunDetails

_MAX_CHANGED_LINES = 4
_MAX_ROWS = 30
_MAX_INDENT = 8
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
        "cost": ("Cost and time", None, _cost_and_time),
        "state": ("State", None, _state),
        "scores": ("Scores", len(run.scores), _scores),
        "steps": ("Steps", len(run.loaded.run.steps), _steps),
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
    report = run.report
    repairs = [el("p.note", "Repaired: ", truncate(note, 300)) for note in report.repairs]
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
            "Summary", lambda r: [truncate(r["summary"], 300), quotation(r["excerpt"])], "prose"
        ),
        Column("Wasted", wasted),
    ]
    rows, pager = sorting.paginate(context.address, report.findings.with_row_index())
    listing = _step_table(context, run, selected, columns, rows, "cause_span_id")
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
        facts: list[Content] = [
            f"at {_format_offset(turn['start_s'])}",
            f"took {duration(turn['seconds'])}",
            labels.cost(turn["cost_usd"], turn["unpriced_calls"]),
        ]
        agent = el("a", labels.agent(context, turn["agent"], False), href=step_url(turn["span_id"]))
        start = selected.turn.start_step
        return el(
            ".told-turn",
            el(".item-header", agent, el("span.faint", join_parts(facts))),
            tell_turn(turn, step_url),
            kind="selected" if start and start.span.span_id == turn["span_id"] else None,
        )

    rows, pager = sorting.paginate(context.address, run.report.story)
    return [map(item, rows) if rows else placeholder("No agent took a turn."), pager]


def _step_table(
    context: PageContext,
    run: RunDetails,
    selected: Step,
    columns: list[Column],
    rows: list[Row],
    span_column: str,
) -> Node:
    """A table in which a click on a row selects the step that `span_column` names."""
    return table(
        columns,
        rows,
        lambda r: run.step_url(context.address, r[span_column]) or str(context.address),
        is_selected=lambda r: r[span_column] == selected.span.span_id,
    )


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
        column("At", lambda h: _format_offset(run.loaded.offset_s(h.sent_ns))),
        column("Wait", lambda h: duration(h.wait_ns / 1e9) if h.turn else ""),
    ]
    handoffs = sorted(run.loaded.run.handoffs, key=lambda handoff: handoff.sent_ns)
    page, pager = sorting.page_slice(context.address, len(handoffs))
    rows = [row(handoff) for handoff in handoffs[page]]
    return [
        _step_table(context, run, selected, columns, rows, "span_id")
        if rows
        else placeholder("None."),
        pager,
    ]


def _format_offset(offset_s: float) -> str:
    return duration(offset_s) if offset_s >= 0 else "earlier"


def _cost_and_time(context: PageContext, run: RunDetails, _: Step) -> Content:
    report = run.report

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
        more = placeholder(f"and {rest:,} more") if (rest := rows.height - _MAX_ROWS) > 0 else None
        return [table(columns, rows.head(_MAX_ROWS).iter_rows(named=True)), more]

    return el(
        ".breakdown",
        breakdown("Agent", lambda r: labels.agent(context, r["agent"]), "agent", report.agents),
        breakdown("Handoff", lambda r: labels.handoff(context, r), "receiver", report.handoffs)
        if report.handoffs.height
        else None,
    )


def _state(context: PageContext, run: RunDetails, selected: Step) -> Content:
    writes = build_state_history(context.query, run.loaded)
    if writes.is_empty():
        return placeholder("No shared state was traced. Wrap it in hoptrace.State or Blackboard.")

    def version(row: Row) -> Content:
        if row["rejected"]:
            return el("span.tag.bad", "rejected")
        lost = el("span.tag.bad", "overwrote unread") if row["overwrote_unread"] else None
        return [f"v{row['version']} ", lost]

    def readers(row: Row) -> Content:
        unread = None if row["rejected"] or row["operation"] == "update" else "nobody"
        names = [labels.agent(context, name, False) for name in row["readers"][:6]]
        return el(".chips", names or el("span.faint", unread))

    columns = [
        Column(
            "Key", lambda r: el("code", labels.truncate_name(f"{r['state']}[{r['key']}]")), "name"
        ),
        Column("Version", version, "text"),
        Column("At", lambda r: _format_offset(r["at_s"])),
        Column("Written by", lambda r: labels.agent(context, r["writer"], False), "name"),
        Column("Change", lambda r: _diff(r["diff"]), "prose"),
        Column("Read by", readers, "name"),
    ]
    rows, pager = sorting.paginate(context.address, writes)
    return [_step_table(context, run, selected, columns, rows, "span_id"), pager]


def _diff(diff: str | None) -> Node:
    lines = (diff or "").splitlines()

    def changed_lines(tag: str, sign: str) -> Content:
        changed = [line[1:] for line in lines if line.startswith(sign)]
        rest = len(changed) - _MAX_CHANGED_LINES
        more = el("span.faint", f"and {rest:,} more") if rest > 0 else None
        return [[el(tag, _diff_line(line)) for line in changed[:_MAX_CHANGED_LINES]], more]

    return el(".diff", changed_lines("del", "-"), changed_lines("ins", "+"))


def _diff_line(line: str) -> str:
    """Summarise a line of a diff. In the diff of an object, a line is a name and a JSON value."""
    name, colon, value = line.partition(": ")
    is_field = colon and parse_json(line) is None and parse_json(value) is not None
    return f"{one_line(name)}: {one_line(value)}" if is_field else one_line(line)


def _scores(context: PageContext, run: RunDetails, _: Step) -> Content:
    if not run.scores:
        return placeholder("No scores yet. Add one above, or with hoptrace.score().")

    def subject(row: Row) -> Content:
        score: Score = row["score"]
        step = score.scored_step
        if score.agent is None and step is None:
            return "The whole run"
        link = None
        if step is not None:
            url = run.step_url(context.address, step.span.span_id)
            link = el("a.link", labels.truncate_name(step.span.name), href=url)
        return [score.agent and labels.agent(context, score.agent, False), " ", link]

    columns = [
        Column("Score", lambda r: labels.score(r["step"].label, r["step"].value), "text"),
        Column("Applies to", subject, "name"),
        Column("Comment", lambda r: truncate(score_comment(r["step"]) or "", 1000), "prose words"),
        Column(
            "Scored at",
            lambda r: labels.timestamp(to_datetime(r["step"].start), context.time.zone),
            "tight",
        ),
    ]
    page, pager = sorting.page_slice(context.address, len(run.scores))
    rows: list[Row] = [{"score": score, "step": score.step} for score in run.scores[page]]
    return [table(columns, rows), pager]


def _steps(context: PageContext, run: RunDetails, selected: Step) -> Content:
    steps = run.steps_depth_first
    if search_text := (context.address.get("find") or "").lower():
        steps = [
            step
            for step in steps
            if search_text in f"{step.span.name} {step.turn.agent} {step.error or ''}".lower()
            or step.span.span_id.startswith(search_text)
        ]

    def name(step: Step) -> Node:
        depth, ancestor = 0, step.parent
        while ancestor is not None and depth < _MAX_INDENT:
            depth, ancestor = depth + 1, ancestor.parent
        error = el("span.is-bad", " ", one_line(step.error, 80)) if step.error else None
        return el(
            "span.nested", labels.truncate_name(step.span.name), error, style=f"--depth:{depth}"
        )

    def cost(step: Step) -> Content:
        call = run.calls.get(step)
        has_cost = call and (step.role is Role.MODEL or call.cost_usd)
        return labels.cost(call.cost_usd, call.is_unpriced) if call and has_cost else None

    columns = [
        Column("Step", lambda r: name(r["step"]), "prose"),
        Column("Kind", lambda r: el("span.faint", step_kind(r["step"])), "tight optional"),
        Column("Agent", lambda r: labels.agent(context, r["step"].turn.agent, False), "name"),
        Column("At", lambda r: duration(max(run.loaded.offset_s(r["step"].start), 0))),
        Column("Took", lambda r: duration((r["step"].end - r["step"].start) / 1e9)),
        Column("Cost", lambda r: cost(r["step"])),
    ]
    page, pager = sorting.page_slice(context.address, len(steps))
    rows: list[Row] = [{"step": step, "span_id": step.span.span_id} for step in steps[page]]
    search_box = controls.text_input(
        "find", context.address.get("find"), (), "Find by name, agent, error or id"
    )
    listing = (
        _step_table(context, run, selected, columns, rows, "span_id")
        if rows
        else placeholder("None.")
    )
    return [controls.form(context.address, ["find"], el(".find", search_box)), listing, pager]

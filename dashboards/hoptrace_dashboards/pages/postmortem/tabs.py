"""The rest of a post-mortem: findings, shared state, money, scores and every step."""

from collections.abc import Callable

import polars as pl

from hoptrace_analysis.dialects.shim import score_comment
from hoptrace_analysis.findings.scores import Score
from hoptrace_analysis.formatting.humanize import count, duration, truncate
from hoptrace_analysis.model import Handoff, Role, Step
from hoptrace_analysis.model.attributes import parse_json
from hoptrace_analysis.reports.periods import to_datetime
from hoptrace_analysis.reports.run.state_history import history_of
from hoptrace_analysis.reports.run.turn_table import payload_of
from hoptrace_dashboards.components import controls, labels, sorting
from hoptrace_dashboards.components.layout import Column, Row, meter, nothing, table
from hoptrace_dashboards.components.payloads import gist
from hoptrace_dashboards.markup import Content, Node, el
from hoptrace_dashboards.pages.postmortem.step import kind_of
from hoptrace_dashboards.state.page_context import PageContext
from hoptrace_dashboards.state.run_cache import CachedRun

_MOST_CHANGED_LINES = 4
_MOST_ROWS = 30
_DEEPEST = 8
Tab = Callable[[PageContext, CachedRun, Step], Content]


def tabs(visit: PageContext, run: CachedRun, chosen: Step) -> Node:
    report = run.report
    everything: dict[str, tuple[str, int | None, Tab]] = {
        "findings": ("Findings", report.findings.height, _findings),
        "handoffs": ("Handoffs", len(run.case.run.handoffs), _handoffs),
        "money": ("Money and time", None, _money),
        "state": ("State", None, _state),
        "scores": ("Scores", len(run.scores), _scores),
        "steps": ("Steps", len(run.case.run.steps), _steps),
    }
    first = "findings" if report.findings.height else "handoffs"
    shown = visit.address.choice("tab", [first, *everything])
    links = (
        el(
            "a",
            title,
            el("span.count", count(number)) if number else None,
            href=visit.address.but(tab=name, page=None, find=None),
            aria_current="true" if name == shown else None,
        )
        for name, (title, number, _) in everything.items()
    )
    body = el("div", everything[shown][2](visit, run, chosen), key=shown)
    return el("section.card", el("nav.tabs", links, aria_label="About this run"), body)


def _findings(visit: PageContext, run: CachedRun, chosen: Step) -> Content:
    report = run.report
    repairs = [el("p.note", "Repaired: ", truncate(note, 300)) for note in report.repairs]
    if report.findings.is_empty():
        return [nothing("No errors, no waste and no bad payloads."), repairs]

    def wasted(row: Row) -> Content:
        unpriced = sum(
            call.is_unpriced for call in run.case.run.findings[row["index"]].wasted_calls
        )
        return labels.cost(row["wasted_usd"], unpriced) if row["wasted_usd"] or unpriced else None

    columns = [
        Column("Finding", lambda r: labels.finding(r["kind"], r["fails_run"]), "tight"),
        Column("Against", lambda r: labels.agent(visit, r["agent"], False), "name"),
        Column("What", lambda r: truncate(r["summary"], 300), "prose"),
        Column("Wasted", wasted),
    ]
    rows, pager = sorting.paged(visit.address, report.findings.with_row_index())
    return [_of_steps(visit, run, chosen, columns, rows, "cause_span_id"), pager, repairs]


def _of_steps(
    visit: PageContext,
    run: CachedRun,
    chosen: Step,
    columns: list[Column],
    rows: list[Row],
    key: str,
) -> Node:
    return table(
        columns,
        rows,
        lambda r: run.url_of(visit.address, r[key]) or str(visit.address),
        is_chosen=lambda r: r[key] == chosen.span.span_id,
    )


def _handoffs(visit: PageContext, run: CachedRun, chosen: Step) -> Content:
    def row(handoff: Handoff) -> Row:
        step = handoff.payload_step or handoff.source or handoff.target
        return {"handoff": handoff, "span_id": step and step.span.span_id}

    def how(handoff: Handoff) -> Content:
        fate = "failed" if handoff.failed else handoff.status if handoff.turn is None else None
        flag = fate and el("span.tag", fate, kind="bad" if fate == "failed" else "warn")
        return [labels.channel(handoff.channel.value), " ", flag]

    def column(title: str, cell: Callable[[Handoff], Content], kind: str = "n") -> Column:
        return Column(title, lambda row: cell(row["handoff"]), kind)

    columns = [
        column("Handoff", lambda h: labels.route(visit, h.sender, h.receiver), "name"),
        column("Channel", how, "tight"),
        column("Payload", lambda h: gist(payload_of(run.case, h), 110), "prose"),
        column("At", lambda h: _at(run.case.offset_s(h.sent_ns))),
        column("Wait", lambda h: duration(h.wait_ns / 1e9) if h.turn else ""),
    ]
    handoffs = sorted(run.case.run.handoffs, key=lambda handoff: handoff.sent_ns)
    page, pager = sorting.page_of(visit.address, len(handoffs))
    rows = [row(handoff) for handoff in handoffs[page]]
    return [
        _of_steps(visit, run, chosen, columns, rows, "span_id") if rows else nothing("None."),
        pager,
    ]


def _at(offset_s: float) -> str:
    return duration(offset_s) if offset_s >= 0 else "earlier"


def _money(visit: PageContext, run: CachedRun, _: Step) -> Content:
    report = run.report

    def figures(
        title: str, who: Callable[[Row], Content], owner: str, rows: pl.DataFrame
    ) -> Content:
        def bar(row: Row, name: str, whole: float | None) -> Node:
            return meter(row[name], whole, labels.tinted(visit, row[owner]))

        columns = [
            Column(title, who, "name"),
            Column("Cost", lambda r: labels.cost(r["cost_usd"], r["unpriced_calls"])),
            Column("", lambda r: bar(r, "cost_usd", report.cost_usd), "bar"),
            Column("Critical path", lambda r: duration(r["critical_s"])),
            Column("", lambda r: bar(r, "critical_s", report.duration_s), "bar"),
        ]
        more = nothing(f"and {rest:,} more") if (rest := rows.height - _MOST_ROWS) > 0 else None
        return [table(columns, rows.head(_MOST_ROWS).iter_rows(named=True)), more]

    return el(
        ".ledgers",
        figures("Agent", lambda r: labels.agent(visit, r["agent"]), "agent", report.agents),
        figures("Handoff", lambda r: labels.handoff(visit, r), "receiver", report.handoffs)
        if report.handoffs.height
        else None,
    )


def _state(visit: PageContext, run: CachedRun, chosen: Step) -> Content:
    writes = history_of(visit.query, run.case)
    if writes.is_empty():
        return nothing("No shared state was traced. Wrap it in hoptrace.State or Blackboard.")

    def version(row: Row) -> Content:
        if row["rejected"]:
            return el("span.tag.bad", "rejected")
        lost = el("span.tag.bad", "overwrote unread") if row["overwrote_unread"] else None
        return [f"v{row['version']} ", lost]

    def readers(row: Row) -> Content:
        unread = None if row["rejected"] or row["operation"] == "update" else "nobody"
        each = [labels.agent(visit, name, False) for name in row["readers"][:6]]
        return el(".chips", each or el("span.faint", unread))

    columns = [
        Column("Key", lambda r: el("code", labels.name(f"{r['state']}[{r['key']}]")), "name"),
        Column("Version", version, "text"),
        Column("At", lambda r: _at(r["at_s"])),
        Column("Written by", lambda r: labels.agent(visit, r["writer"], False), "name"),
        Column("Change", lambda r: _change(r["diff"]), "prose"),
        Column("Read by", readers, "name"),
    ]
    rows, pager = sorting.paged(visit.address, writes)
    return [_of_steps(visit, run, chosen, columns, rows, "span_id"), pager]


def _change(diff: str | None) -> Node:
    lines = (diff or "").splitlines()

    def side(tag: str, sign: str) -> Content:
        own = [line[1:] for line in lines if line.startswith(sign)]
        rest = len(own) - _MOST_CHANGED_LINES
        more = el("span.faint", f"and {rest:,} more") if rest > 0 else None
        return [[el(tag, _line(line)) for line in own[:_MOST_CHANGED_LINES]], more]

    return el(".diff", side("del", "-"), side("ins", "+"))


def _line(line: str) -> str:
    """A record's lines are a name and its value as JSON."""
    name, colon, value = line.partition(": ")
    is_field = colon and parse_json(line) is None and parse_json(value) is not None
    return f"{gist(name)}: {gist(value)}" if is_field else gist(line)


def _scores(visit: PageContext, run: CachedRun, _: Step) -> Content:
    if not run.scores:
        return nothing("None yet. Give one above, or with hoptrace.score().")

    def subject(row: Row) -> Content:
        score: Score = row["score"]
        step = score.scored_step
        if score.agent is None and step is None:
            return "The whole run"
        link = step and el(
            "a.link", labels.name(step.span.name), href=run.url_of(visit.address, step.span.span_id)
        )
        return [score.agent and labels.agent(visit, score.agent, False), " ", link]

    columns = [
        Column("Score", lambda r: labels.score(r["step"].label, r["step"].value), "text"),
        Column("Of", subject, "name"),
        Column("Comment", lambda r: truncate(score_comment(r["step"]) or "", 1000), "prose"),
        Column("Given", lambda r: labels.when(to_datetime(r["step"].start)), "tight"),
    ]
    page, pager = sorting.page_of(visit.address, len(run.scores))
    rows: list[Row] = [{"score": score, "step": score.step} for score in run.scores[page]]
    return [table(columns, rows), pager]


def _steps(visit: PageContext, run: CachedRun, chosen: Step) -> Content:
    steps = run.in_order
    if sought := (visit.address.get("find") or "").lower():
        steps = [
            step
            for step in steps
            if sought in f"{step.span.name} {step.turn.agent} {step.error or ''}".lower()
            or step.span.span_id.startswith(sought)
        ]

    def name(step: Step) -> Node:
        depth, above = 0, step.parent
        while above is not None and depth < _DEEPEST:
            depth, above = depth + 1, above.parent
        error = el("span.is-bad", " ", gist(step.error, 80)) if step.error else None
        return el("span.nested", labels.name(step.span.name), error, style=f"--depth:{depth}")

    def cost(step: Step) -> Content:
        call = run.calls.get(step)
        is_billed = call and (step.role is Role.MODEL or call.cost_usd)
        return labels.cost(call.cost_usd, call.is_unpriced) if call and is_billed else None

    columns = [
        Column("Step", lambda r: name(r["step"]), "prose"),
        Column("Kind", lambda r: el("span.faint", kind_of(r["step"])), "tight spare"),
        Column("Agent", lambda r: labels.agent(visit, r["step"].turn.agent, False), "name"),
        Column("At", lambda r: duration(max(run.case.offset_s(r["step"].start), 0))),
        Column("Took", lambda r: duration((r["step"].end - r["step"].start) / 1e9)),
        Column("Cost", lambda r: cost(r["step"])),
    ]
    page, pager = sorting.page_of(visit.address, len(steps))
    rows: list[Row] = [{"step": step, "span_id": step.span.span_id} for step in steps[page]]
    box = controls.text_input(
        "find", visit.address.get("find"), (), "Find by name, agent, error or id"
    )
    listing = _of_steps(visit, run, chosen, columns, rows, "span_id") if rows else nothing("None.")
    return [controls.form(visit.address, ["find"], el(".find", box)), listing, pager]

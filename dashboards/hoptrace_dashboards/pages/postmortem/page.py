"""The Post-mortem page's layout: the heading, the verdict, the timeline and the selected step."""

from hoptrace_analysis.formatting.humanize import duration, money, plural, share, truncate
from hoptrace_analysis.model import Step
from hoptrace_dashboards.components import labels
from hoptrace_dashboards.components.controls import download
from hoptrace_dashboards.components.layout import Row, card
from hoptrace_dashboards.components.payloads import one_line
from hoptrace_dashboards.components.timeline.context import TimelineContext
from hoptrace_dashboards.components.timeline.swimlanes import draw_timeline
from hoptrace_dashboards.components.timeline.zoom import zoom_controls
from hoptrace_dashboards.markup import Content, Node, el, join_parts
from hoptrace_dashboards.pages.postmortem import scoring, tabs
from hoptrace_dashboards.pages.postmortem.step import step_panel
from hoptrace_dashboards.state.page_context import PageContext, View
from hoptrace_dashboards.state.run_cache import RunDetails

_MAX_HOPS = 6
_MAX_TAGS = 6


def view(context: PageContext) -> View:
    run = context.load_run()
    report = run.report
    is_latest = not context.address.get("run")
    context = context.with_params(run=report.run_id)
    selected = _selected_step(context, run)
    timeline = TimelineContext(run, context.palette, context.address, selected)
    size = f"{plural(report.agent_count, 'agent')}, {plural(report.spans, 'span')}"
    left = el(
        ".stack",
        _verdict(context, run),
        card("Timeline", draw_timeline(timeline), note=size, tools=zoom_controls(timeline)),
        tabs.tab_card(context, run, selected),
    )
    body = [
        _heading(context, run, selected),
        el(".columns.run", left, step_panel(context, run, selected)),
    ]
    return View(
        f"Post-mortem of {truncate(report.name, 60)}",
        body,
        str(context.address) if is_latest else None,
    )


def _selected_step(context: PageContext, run: RunDetails) -> Step:
    """The step that the URL names. The default is the likeliest cause, or else the first call."""
    if requested := context.address.get("span"):
        return run.steps.get(requested) or run.loaded.step(requested)
    report, attributed = run.report, run.loaded.run
    likely = (*report.suspects["span_id"][:1], *report.findings["cause_span_id"][:1])
    steps = (*map(run.steps.get, likely), *(call.step for call in attributed.calls[:1]))
    first_step = (attributed.turns and attributed.turns[0].start_step) or attributed.steps[0]
    return next(filter(None, steps), first_step)


def _heading(context: PageContext, run: RunDetails, selected: Step) -> Node:
    report = run.report

    def filter_link(label: str, **filters: str) -> Node:
        return el(
            "a.tag",
            labels.truncate_name(label),
            href=context.address.link_to("runs", **filters),
            tip="List the runs with this label",
        )

    run_labels = {"session": report.session, "user": report.user, "version": report.version}
    tags = [pair for pair in report.tags.items() if pair[0] != "version"][:_MAX_TAGS]
    facts: list[Content] = [
        labels.cost(report.cost_usd, report.unpriced_calls),
        duration(report.duration_s),
        [labels.timestamp(report.started_at), " UTC"],
        el("code.id", report.run_id[:12], data_copy=report.run_id, tip="Copy the run's id"),
    ]
    chips = [
        *(
            filter_link(f"{name} {value}", **{name: value})
            for name, value in run_labels.items()
            if value
        ),
        *(filter_link(f"{name}={value}", tag=f"{name}={value}") for name, value in tags),
    ]
    title = el(".title", el("b", labels.truncate_name(report.name)), labels.status(report.status))
    return el(
        ".heading",
        el(".identity", title, el("span.figures", join_parts(facts)), el(".chips", chips)),
        el(
            ".actions",
            scoring.score_menu(run, selected),
            download(context.address, "postmortem.html", "HTML"),
        ),
    )


def _verdict(context: PageContext, run: RunDetails) -> Node:
    report = run.report
    kind = labels.verdict_tone(report.verdict_parts.kind)
    details: list[Content] = []
    if report.suspects.height:
        details += [
            _excerpt(context, run),
            el(".chain", _chain(context, run), el("span.note", _suspect_summary(context, run))),
        ]
    if report.read_first.height:
        items = (
            _read_first_item(context, run, hop)
            for hop in report.read_first.head(3).iter_rows(named=True)
        )
        details.append(el("ul.read-first", el("li.faint", "Read first:"), items))
    if context.address.get("symptom"):
        undo = el("a.link", "Analyse the whole run", href=context.address.link_with(symptom=None))
        details.append(el("p.note", "Traced back from the selected step. ", undo))
    return el("section.card.verdict", el("h1", truncate(report.verdict, 600)), details, kind=kind)


def _excerpt(context: PageContext, run: RunDetails) -> Node | None:
    """The faulty text, as a link to the message or state write that carried it."""
    first = run.report.suspects.row(0, named=True)
    if first["excerpt"] is None:
        return None
    carrier_id = next(iter(run.report.chain["span_id"]), None)
    url = run.step_url(context.address, carrier_id or first["span_id"])
    return el("a.excerpt", one_line(first["excerpt"], 240) or "(empty)", href=url)


def _chain(context: PageContext, run: RunDetails) -> Content:
    """The handoffs that carried the fault from the first suspect to the symptom."""
    hops = run.report.chain.to_dicts()
    if not hops:
        return None

    def link(hop: Row) -> Content:
        url = run.step_url(context.address, hop["span_id"])
        channel = el("a.hop", hop["channel"], href=url, tip=one_line(hop["payload"], 300) or None)
        return [channel, labels.agent(context, hop["receiver"], False)]

    links = [link(hop) for hop in hops]
    if len(links) > _MAX_HOPS:
        links[2:-3] = [el("span.faint", f"… {len(links) - 5:,} more …")]
    return [labels.agent(context, hops[0]["sender"], False), links]


def _suspect_summary(context: PageContext, run: RunDetails) -> Content:
    report = run.report
    first, *others = report.suspects.to_dicts()

    def suspect(row: Row) -> Node:
        url = run.step_url(context.address, row["span_id"])
        return el(
            "a.link", labels.truncate_name(row["agent"]), href=url, tip=one_line(row["reason"], 300)
        )

    unpriced = sum(
        call.is_unpriced for finding in run.loaded.run.findings for call in finding.wasted_calls
    )
    wasted = report.wasted_usd and (
        f"{money(report.wasted_usd, unpriced)} wasted, "
        f"{share(report.wasted_usd, report.cost_usd)} of the run"
    )
    parts: list[Content] = [
        ["Suspect: ", suspect(first), f", with {first['confidence']} confidence"],
        ["then ", labels.join_list([suspect(other) for other in others])] if others else None,
        wasted or None,
    ]
    return join_parts(parts)


def _read_first_item(context: PageContext, run: RunDetails, hop: Row) -> Node:
    route = labels.route(context, hop["sender"], hop["receiver"])
    url = run.step_url(context.address, hop["span_id"])
    return el("li", el("a", route, " ", el("span.faint", one_line(hop["payload"], 90)), href=url))

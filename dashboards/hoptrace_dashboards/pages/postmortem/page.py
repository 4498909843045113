"""The Post-mortem page's layout: the heading, the answer, the verdict, the timeline and a step."""

from hoptrace_analysis.content.exchange import answering_turn
from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.formatting.humanize import duration, plural, truncate
from hoptrace_analysis.model import Step
from hoptrace_analysis.reports.run.why import Why
from hoptrace_analysis.reports.summary.conversation import neighbours
from hoptrace_dashboards.components import labels
from hoptrace_dashboards.components.controls import download
from hoptrace_dashboards.components.folds import Folds
from hoptrace_dashboards.components.layout import card
from hoptrace_dashboards.components.speech import labelled_exchange
from hoptrace_dashboards.components.timeline.context import TimelineContext
from hoptrace_dashboards.components.timeline.swimlanes import draw_timeline
from hoptrace_dashboards.components.timeline.zoom import zoom_controls
from hoptrace_dashboards.markup import Content, Node, el, join_parts
from hoptrace_dashboards.pages.postmortem import scoring, tabs, why
from hoptrace_dashboards.pages.postmortem.step import step_panel
from hoptrace_dashboards.pages.postmortem.verdict import verdict_card
from hoptrace_dashboards.state.page_context import PageContext, View
from hoptrace_dashboards.state.run_cache import RunDetails

_MAX_TAGS = 6


def view(context: PageContext) -> View:
    run = context.load_run()
    report = run.report
    is_latest = not context.address.get("run")
    context = context.with_params(run=report.run_id)
    context = context.with_distinct_colours(lane.agent for lane in run.lanes)
    permalink = str(context.address) if is_latest else None
    traced = why.requested_trace(context, run)
    if isinstance(traced, HoptraceError):
        context = context.with_params(why="")  # Links would repeat a text that may be very long.
    selected = _selected_step(context, run, traced if isinstance(traced, Why) else None)
    timeline = TimelineContext(run, context.palette, context.address, selected)
    size = f"{plural(report.agent_count, 'agent')}, {plural(report.spans, 'span')}"
    left = el(
        ".stack",
        _opening_card(context, run),
        verdict_card(context, run),
        None if traced is None else why.result_card(context, traced),
        card("Timeline", draw_timeline(timeline), note=size, tools=zoom_controls(timeline)),
        tabs.tab_card(context, run, selected),
    )
    right = el(".side", why.offer_card(context), step_panel(context, run, selected))
    trace_url = context.address.link_with(why=None, span=None)
    body = [
        _heading(context, run, selected),
        el(".columns.run", left, right, data_trace=trace_url),
    ]
    return View(f"Post-mortem of {truncate(report.name, 60)}", body, permalink)


def _selected_step(context: PageContext, run: RunDetails, traced: Why | None) -> Step:
    """The step that the URL names. Or else the origin, the likeliest cause, or the answer."""
    if requested := context.address.get("span"):
        return run.steps.get(requested) or run.loaded.step(requested)
    report, attributed = run.report, run.loaded.run
    origin = (traced and why.origin_id(traced)) or ""
    likely = (origin, *report.suspects["span_id"][:1], *report.findings["cause_span_id"][:1])
    turn = answering_turn(attributed)
    steps = (*map(run.steps.get, likely), turn.start_step, *(c.step for c in turn.calls[-1:]))
    return next(filter(None, steps), attributed.steps[0])


def _opening_card(context: PageContext, run: RunDetails) -> Node:
    address = context.address
    follow = None
    if run.report.status == "incomplete" and address.get("tab") != "messages":
        url = address.link_with(tab="messages", page=None)
        follow = el("a.link", "Follow the messages between its agents", href=url)
    rows = labelled_exchange(run.exchange, address.get("why"))
    return el("section.card.opening", rows, follow, key=run.report.run_id)


def _neighbour_links(context: PageContext, run: RunDetails) -> Node:
    report, address = run.report, context.address
    around = neighbours(context.query, run.loaded.scope, report.session, report.user)
    within = {"session": "in this session", "user": "of this user", None: "in time"}[around.within]

    def link(text: str, relation: str, run_id: str | None) -> Node:
        url = run_id and address.link_to("postmortem", run=run_id, tab=address.get("tab"))
        tip = f"{'The' if run_id else 'There is no'} {text.lower()} run {within}"
        return el("a", f"{text} run", href=url, rel=relation, tip=tip)

    links = link("Previous", "prev", around.previous), link("Next", "next", around.next)
    return el(".switch", links, role="group", aria_label=f"Runs {within}")


def _heading(context: PageContext, run: RunDetails, selected: Step) -> Node:
    report = run.report

    def filter_link(label: str, **filters: str) -> Node:
        return el(
            "a.tag",
            labels.truncate_name(label),
            href=context.address.link_to("runs", **filters),
            tip="List the runs with this label",
        )

    def conversation_link(name: str, value: str) -> Node:
        return el(
            "a.tag",
            labels.truncate_name(f"{name} {value}"),
            href=context.address.link_to("conversation", **{name: value}, run=report.run_id),
            tip=f"Read this {name}'s runs as a conversation",
        )

    tags = [f"{name}={value}" for name, value in report.tags.items() if name != "version"]
    facts: list[Content] = [
        labels.cost(report.cost_usd, report.unpriced_calls),
        duration(report.duration_s),
        [labels.timestamp(report.started_at, context.time.zone), f" {context.time.zone}"],
        el("code.id", report.run_id[:12], data_copy=report.run_id, tip="Copy the run's id"),
    ]
    chips = [
        report.session and conversation_link("session", report.session),
        report.user and conversation_link("user", report.user),
        report.version and filter_link(f"version {report.version}", version=report.version),
        Folds(context.address).first(tags, _MAX_TAGS, "more tag", lambda t: filter_link(t, tag=t)),
    ]
    title = el(".title", el("b", labels.truncate_name(report.name)), labels.status(report.status))
    return el(
        ".heading",
        el(".identity", title, el("span.figures", join_parts(facts)), el(".chips", chips)),
        el(
            ".actions",
            _neighbour_links(context, run),
            scoring.score_menu(run, selected),
            download(context.address, "postmortem.html", "HTML"),
        ),
    )

"""One run: the verdict, the timeline, and whichever step is chosen."""

from hoptrace_analysis.formatting.humanize import duration, money, plural, share, truncate
from hoptrace_analysis.model import Step
from hoptrace_dashboards.components import labels as words
from hoptrace_dashboards.components.controls import download
from hoptrace_dashboards.components.layout import Row, card
from hoptrace_dashboards.components.payloads import gist
from hoptrace_dashboards.components.timeline.swimlanes import Timeline
from hoptrace_dashboards.markup import Content, Node, el, joined
from hoptrace_dashboards.pages.postmortem import scoring, tabs
from hoptrace_dashboards.pages.postmortem.step import panel
from hoptrace_dashboards.state.page_context import PageContext, View
from hoptrace_dashboards.state.run_cache import CachedRun

_MOST_HOPS = 6
_MOST_TAGS = 6


def view(visit: PageContext) -> View:
    run = visit.run()
    report = run.report
    is_latest = not visit.address.get("run")
    visit = visit.at(run=report.run_id)
    chosen = _chosen(visit, run)
    timeline = Timeline(visit, run, chosen)
    size = f"{plural(report.agent_count, 'agent')}, {plural(report.spans, 'span')}"
    left = el(
        ".stack",
        _verdict(visit, run),
        card("Timeline", timeline.drawn(), note=size, tools=timeline.zoom(), kind="lanes-card"),
        tabs.tabs(visit, run, chosen),
    )
    body = [_heading(visit, run, chosen), el(".columns.run", left, panel(visit, run, chosen))]
    return View(
        f"Post-mortem of {truncate(report.name, 60)}",
        body,
        str(visit.address) if is_latest else None,
    )


def _chosen(visit: PageContext, run: CachedRun) -> Step:
    """By default the likeliest cause, or else the first call."""
    if asked := visit.address.get("span"):
        return run.steps.get(asked) or run.case.step(asked)
    report, whole = run.report, run.case.run
    likely = (*report.suspects["span_id"][:1], *report.findings["cause_span_id"][:1])
    steps = (*map(run.steps.get, likely), *(call.step for call in whole.calls[:1]))
    return next(filter(None, steps), (whole.turns and whole.turns[0].start_step) or whole.steps[0])


def _heading(visit: PageContext, run: CachedRun, chosen: Step) -> Node:
    report = run.report

    def runs(label: str, **only: str) -> Node:
        return el(
            "a.tag", words.name(label), href=visit.address.to("runs", **only), tip="List such runs"
        )

    labels = {"session": report.session, "user": report.user, "version": report.version}
    tags = [pair for pair in report.tags.items() if pair[0] != "version"][:_MOST_TAGS]
    facts: list[Content] = [
        words.cost(report.cost_usd, report.unpriced_calls),
        duration(report.duration_s),
        [words.when(report.started_at), " UTC"],
        el("code.id", report.run_id[:12], data_copy=report.run_id, tip="Copy the run's id"),
    ]
    chips = [
        *(runs(f"{name} {value}", **{name: value}) for name, value in labels.items() if value),
        *(runs(f"{name}={value}", tag=f"{name}={value}") for name, value in tags),
    ]
    title = el(".title", el("b", words.name(report.name)), words.status(report.status))
    return el(
        ".heading",
        el(".identity", title, el("span.figures", joined(facts)), el(".chips", chips)),
        el(
            ".actions",
            scoring.menu(run, chosen),
            download(visit.address, "postmortem.html", "HTML"),
        ),
    )


def _verdict(visit: PageContext, run: CachedRun) -> Node:
    report = run.report
    kind = words.verdict_tone(report.verdict_kind)
    details: list[Content] = []
    if report.suspects.height:
        details += [
            _excerpt(visit, run),
            el(".chain", _chain(visit, run), el("span.note", _suspicion(visit, run))),
        ]
    if report.read_first.height:
        leads = (_lead(visit, run, hop) for hop in report.read_first.head(3).iter_rows(named=True))
        details.append(el("ul.leads", el("li.faint", "Read first:"), leads))
    if visit.address.get("symptom"):
        undo = el("a.link", "Judge the whole run", href=visit.address.but(symptom=None))
        details.append(el("p.note", "Traced back from the step that you chose. ", undo))
    return el("section.card.verdict", el("h1", truncate(report.verdict, 600)), details, kind=kind)


def _excerpt(visit: PageContext, run: CachedRun) -> Node | None:
    """The offending text, which leads to the message or write that carried it."""
    first = run.report.suspects.row(0, named=True)
    if first["excerpt"] is None:
        return None
    url = run.url_of(
        visit.address, next(iter(run.report.chain["span_id"]), None) or first["span_id"]
    )
    return el("a.excerpt", gist(first["excerpt"], 240) or "(empty)", href=url)


def _chain(visit: PageContext, run: CachedRun) -> Content:
    hops = run.report.chain.to_dicts()
    if not hops:
        return None

    def link(hop: Row) -> Content:
        url = run.url_of(visit.address, hop["span_id"])
        passage = el("a.hop", hop["channel"], href=url, tip=gist(hop["payload"], 300) or None)
        return [passage, words.agent(visit, hop["receiver"], False)]

    links = [link(hop) for hop in hops]
    if len(links) > _MOST_HOPS:
        links[2:-3] = [el("span.faint", f"… {len(links) - 5:,} more …")]
    return [words.agent(visit, hops[0]["sender"], False), links]


def _suspicion(visit: PageContext, run: CachedRun) -> Content:
    report = run.report
    first, *others = report.suspects.to_dicts()

    def suspect(row: Row) -> Node:
        url = run.url_of(visit.address, row["span_id"])
        return el("a.link", words.name(row["agent"]), href=url, tip=gist(row["reason"], 300))

    unpriced = sum(call.is_unpriced for each in run.case.run.findings for call in each.wasted_calls)
    wasted = report.wasted_usd and (
        f"{money(report.wasted_usd, unpriced)} wasted, "
        f"{share(report.wasted_usd, report.cost_usd)} of the run"
    )
    parts: list[Content] = [
        ["Suspect: ", suspect(first), f", with {first['confidence']} confidence"],
        ["then ", words.listed([suspect(other) for other in others])] if others else None,
        wasted or None,
    ]
    return joined(parts)


def _lead(visit: PageContext, run: CachedRun, hop: Row) -> Node:
    route = words.route(visit, hop["sender"], hop["receiver"])
    url = run.url_of(visit.address, hop["span_id"])
    return el("li", el("a", route, " ", el("span.faint", gist(hop["payload"], 90)), href=url))

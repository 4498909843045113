"""Tracing words on the Post-mortem page: the offer to do so, and the card with the result."""

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.formatting.humanize import plural
from hoptrace_analysis.model import NO_AGENT
from hoptrace_analysis.reports.run.why import Why
from hoptrace_dashboards.components import controls, labels, payloads
from hoptrace_dashboards.components.highlight import highlight
from hoptrace_dashboards.components.layout import Row, card
from hoptrace_dashboards.markup import Content, Node, el
from hoptrace_dashboards.state.page_context import PageContext
from hoptrace_dashboards.state.run_cache import RunDetails

_MAX_STEPS = 30
_ACTIONS = {
    "request": "was asked",
    "instructions": "was instructed",
    "history": "was shown an earlier message",
    "input": "was given",
    "model": "said",
    "message": "sent",
    "result": "returned",
    "dropped": "passed on, without it",
}
_GIVEN = {"history": "earlier message", "model": "model answer", "tool": "tool result"}


def requested_trace(context: PageContext, run: RunDetails) -> Why | HoptraceError | None:
    """Trace the URL's text. A text that is refused gives its error, and the page still shows."""
    text = context.address.parameters.get("why")
    try:
        return None if text is None else run.trace(context.query, text)
    except HoptraceError as error:
        return error


def origin_id(report: Why) -> str | None:
    """The origin's span. If that is in another run, the span by which the words entered this."""
    steps = filter(None, [report.origin, *report.path.to_dicts()])
    return next((step["span_id"] for step in steps if step["run_id"] == report.run_id), None)


def offer_card(context: PageContext) -> Node:
    """The offer to trace selected words, and a field to type them in."""
    text = context.address.get("why")
    field = el(
        "input",
        name="why",
        value=text,
        placeholder="Or type a figure, a name or a few words",
        aria_label="Text to trace",
        autocomplete="off",
        data_keeps_empty=True,
    )
    return el(
        "section.card.offer",
        el("p", el("b", "Select text in any answer, message or result to trace it.")),
        controls.form(context.address, ["why", "span"], field, el("button", "Trace")),
    )


def result_card(context: PageContext, result: Why | HoptraceError) -> Node:
    if isinstance(result, HoptraceError):
        subject = str(result)
        body: Content = el("p.problem", f"{subject[:1].upper()}{subject[1:]}.", role="alert")
    else:
        subject, body = result.text, _report(context, result)
    close = el("a.button", "Close", href=context.address.link_with(why=None))
    # The browser scrolls to the card when its subject is new, and not on each later click.
    return el(".why", card("Where it came from", body, tools=close), data_reveal=subject)


def _report(context: PageContext, report: Why) -> Content:
    missing = report.missing and el("p.problem", f"This leaves out {'; '.join(report.missing)}.")
    summary = [el("p.lead", report.summary), missing or None]
    if report.origin is None:
        return [summary, el("p.note", "Try fewer words, such as only the figure or the name.")]
    origin = el("section.origin", el("h3", "Origin"), _step(context, report, report.origin))
    return [
        summary,
        el(".columns.even", origin, _nearest(report)),
        _given(report, report.origin["agent"]),
        el("section", el("h3", "Path"), _path(context, report)),
    ]


def _nearest(report: Why) -> Node | None:
    if not report.nearest_excerpt:
        return None
    # The nearest thing may be a whole sentence, which marking would not help to read.
    is_part = report.nearest and report.nearest != report.nearest_excerpt
    return el(
        "section.nearest",
        el("h3", "Nearest source"),
        el(".item-header.faint", "The closest thing that it had been given"),
        payloads.prose(report.nearest_excerpt, (is_part and report.nearest) or report.text),
    )


def _given(report: Why, agent: str) -> Node | None:
    if report.given.is_empty():
        return None
    items = (
        [el("dt", _GIVEN.get(kind, kind)), el("dd.words", highlight(excerpt, report.text))]
        for kind, excerpt in report.given.iter_rows()
    )
    title = f"What {labels.truncate_name(agent)} had been given"
    return el(
        "details.given",
        el("summary", title, el("span.count", str(report.given.height))),
        el("dl", items),
        # With no source to show, these are the evidence that there was none.
        open=not report.nearest_excerpt,
        key=report.text,
    )


def _path(context: PageContext, report: Why) -> Node:
    steps, half = report.path.to_dicts(), _MAX_STEPS // 2

    def items(rows: list[dict[str, str]]) -> Content:
        return [el("li", _step(context, report, row)) for row in rows]

    if len(steps) <= _MAX_STEPS:
        return el("ol.trail", items(steps))
    gap = el("li.faint", f"… {plural(len(steps) - _MAX_STEPS, 'more step')}")
    return el("ol.trail", items(steps[:half]), gap, items(steps[-half:]))


def _step(context: PageContext, report: Why, step: Row) -> Content:
    address, span_id = context.address, step["span_id"]
    is_here = step["run_id"] == report.run_id
    name = labels.truncate_name(step["name"])
    verb = "had in" if step["kind"] == "state" else "got from"
    link = el(
        "a",
        "The program" if step["agent"] == NO_AGENT else labels.agent(context, step["agent"], False),
        " ",
        el("span.link", _ACTIONS.get(step["kind"], f"{verb} {name}")),
        None if is_here else [" ", el("span.tag", f"in run {step['run_id'][:8]}")],
        href=address.link_with(span=span_id)
        if is_here
        else address.link_to_run(step["run_id"], span_id),
    )
    return [el(".item-header", link), payloads.prose(step["excerpt"], report.text)]

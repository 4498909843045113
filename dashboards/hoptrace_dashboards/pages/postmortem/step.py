"""The selected step's panel: what the step saw and who produced it, and who used its output."""

import polars as pl

from hoptrace_analysis.content import chat
from hoptrace_analysis.dialects.otel import whole_error
from hoptrace_analysis.formatting.humanize import count, duration, plural
from hoptrace_analysis.model import CostSum, ModelRequest, Role, Step
from hoptrace_analysis.model.expired_format import is_expired
from hoptrace_analysis.reports.run.inspection import inspect_step
from hoptrace_dashboards.components import labels, payloads
from hoptrace_dashboards.components.controls import download
from hoptrace_dashboards.components.folds import Folds
from hoptrace_dashboards.components.layout import Row, placeholder
from hoptrace_dashboards.components.timeline.window import Window
from hoptrace_dashboards.markup import Content, Node, el, join_parts
from hoptrace_dashboards.pages.postmortem.prompt import prompt_messages
from hoptrace_dashboards.pages.postmortem.step_items import items
from hoptrace_dashboards.pages.postmortem.step_list import step_controls
from hoptrace_dashboards.state.page_context import PageContext
from hoptrace_dashboards.state.run_cache import RunDetails

_MAX_CONSUMERS = 25
_MAX_FINDINGS = 3
_MAX_EVENTS = 3
_MAX_ATTRIBUTES = 150
_MAX_NAME_LENGTH = 300
_KINDS = {
    Role.MODEL: "Model call",
    Role.COPY: "Model call",
    Role.TOOL: "Tool call",
    Role.SEND: "Message",
    Role.RECEIVE: "Receipt",
    Role.PROCESS: "Receipt",
    Role.STATE_READ: "State read",
    Role.STATE_WRITE: "State write",
    Role.SCORE: "Score",
}


def step_kind(step: Step) -> str:
    return "Turn" if step.starts_turn else _KINDS.get(step.role, "Span")


def step_panel(context: PageContext, run: RunDetails, step: Step) -> Node:
    inspection = inspect_step(context.query, run.loaded, step)
    is_call = step.role in (Role.MODEL, Role.COPY) and not step.starts_turn
    saw, produced, folds = inspection.saw, inspection.produced, Folds(context.address)
    conversation = prompt_messages(context, run, step) if is_call else []
    if conversation:
        saw = saw.filter(pl.col("kind") != "prompt")
        if answer := chat.answer(step):
            conversation.append(payloads.chat_messages(answer, folds))
            produced = produced.clear()
    sections = [
        _section("What it saw", items(context, run, step, saw, True), saw.height),
        _section("What it produced", items(context, run, step, produced, False), produced.height),
    ]
    if step.role in (Role.SEND, Role.STATE_WRITE):
        sections.reverse()
    # A call's answer always returns to its own turn, so that is not listed.
    consumers = inspection.used_by.filter((pl.col("channel") != "return") | step.starts_turn)
    is_empty = not (conversation or saw.height or produced.height)
    empty_text = "Nothing was recorded of what it saw or produced."
    if is_expired(step.span):
        empty_text = "What it saw and produced has expired."
    return el(
        "aside.card.step",
        step_controls(context.address, run, step),
        _heading(context, run, step),
        _problems(run, step, folds),
        _events(context, run, step, inspection.events),
        _section("Conversation", el(".chat", conversation), 1) if conversation else None,
        sections,
        placeholder(empty_text) if is_empty else None,
        _section("Used by", _consumers(context, run, consumers), consumers.height),
        _attributes(context, step),
        key=step.span.span_id,
        tabindex=-1,
        aria_label="The selected step",
    )


def _heading(context: PageContext, run: RunDetails, step: Step) -> Node:
    start, end = (step.turn.start, step.turn.end) if step.starts_turn else (step.start, step.end)
    call = run.calls.get(step)
    cost = CostSum()
    for turn_call in step.turn.calls if step.starts_turn else filter(None, [call]):
        cost.add(turn_call)
    turn_start = None if step.starts_turn else step.turn.start_step
    turn_link = (
        el("a.link", "its turn", href=context.address.link_with(span=turn_start.span.span_id))
        if turn_start
        else None
    )
    facts: list[Content] = [
        labels.agent(context, step.turn.agent),
        turn_link,
        f"at {duration(run.loaded.offset_s(start))}",
        f"took {duration((end - start) / 1e9)}",
        labels.cost(cost.usd, cost.unpriced) if cost.known_usd or cost.unpriced else None,
    ]
    window = Window.from_address(run.loaded.run, context.address)
    margin = max(end - start, (run.loaded.run.end - run.loaded.run.start) / run.report.spans * 5)
    links = [
        el(
            "a.link",
            "Zoom to it",
            href=window.zoom_url(context.address, start - margin, end + margin),
        ),
        el(
            "a.link",
            "Trace back from it",
            href=context.address.link_with(symptom=step.span.span_id, span=None),
            tip="Treat this step as the symptom, and look for its cause",
        ),
    ]
    return el(
        "header",
        el(".item-header", el("span.kind", step_kind(step)), el("span", join_parts(links))),
        el("h2", Folds(context.address).cut(step.span.name, _MAX_NAME_LENGTH)),
        el("p.note", join_parts(facts)),
        _usage(step, call.request) if call and call.request else None,
    )


def _usage(step: Step, request: ModelRequest) -> Node:
    usage, model = request.billed_usage, request.model
    cached = f" ({count(usage.cache_read)} cached)" if usage.cache_read is not None else ""
    tokens = f"{count(usage.input)} tokens in{cached}, {count(usage.output)} out"
    model_name = labels.truncate_name(model) if model and model not in step.span.name else None
    return el(
        "p.note", join_parts([model_name, tokens if usage.is_reported else "no usage reported"])
    )


def _problems(run: RunDetails, step: Step, folds: Folds) -> Content:
    span_id = step.span.span_id
    findings = run.report.findings.filter(
        (pl.col("span_id") == span_id) | (pl.col("cause_span_id") == span_id),
        pl.col("kind") != "error",
    )

    def finding(row: Row) -> Node:
        title = el("b", labels.finding_title(row["kind"]), ": ")
        return el(".problem", title, folds.cut(row["summary"], 600))

    return [
        el(".problem.bad", folds.cut(_whole_error(step), 500, step.error)) if step.error else None,
        folds.first(findings.to_dicts(), _MAX_FINDINGS, "more finding", finding),
    ]


def _whole_error(step: Step) -> str:
    """A step keeps only the start of its span's error."""
    error, whole = step.error or "", whole_error(step.span)
    return whole if whole.startswith(error) else error


def _events(context: PageContext, run: RunDetails, step: Step, events: pl.DataFrame) -> Node | None:
    """Exceptions with their stack traces, and interrupts with their questions."""
    folds = Folds(context.address)

    def event(row: Row) -> Node:
        is_own = row["span_id"] == step.span.span_id
        url = None if is_own else run.step_url(context.address, row["span_id"])
        kind = el("a.link" if url else "b", row["kind"].capitalize(), href=url)
        name = row["name"] and el("span.faint", labels.truncate_name(row["name"]))
        body = payloads.payload(row["text"], is_expired=is_expired(step.span), folds=folds)
        return el(".item.event", el(".item-header", el("span", kind, " ", name)), body)

    listed = folds.first(events.to_dicts(), _MAX_EVENTS, "more event", event)
    return _section("Events", el(".items", listed), events.height)


def _section(title: str, content: Content, size: int) -> Node | None:
    return el("section", el("h3", title), content) if size else None


def _consumers(context: PageContext, run: RunDetails, consumers: pl.DataFrame) -> Node:
    def consumer(row: Row) -> Node:
        is_this_run = row["run_id"] == run.report.run_id
        url = (
            run.step_url(context.address, row["span_id"])
            if is_this_run
            else context.address.link_to_run(row["run_id"], row["span_id"])
        )
        channel = row["channel"] + ("" if is_this_run else ", in another run")
        return el(
            "a.button",
            labels.agent(context, row["agent"], False),
            el("span.faint", channel),
            href=url,
        )

    distinct = consumers.unique(["agent", "channel", "run_id"], maintain_order=True)
    rows = distinct.to_dicts()
    return el(
        ".chips", Folds(context.address).first(rows, _MAX_CONSUMERS, "more receiver", consumer)
    )


def _attributes(context: PageContext, step: Step) -> Node:
    span = step.span
    all_fields = {"span id": span.span_id, "trace id": span.trace_id} | dict(span.attributes)
    fields = payloads.fields(all_fields, 0, _MAX_ATTRIBUTES, Folds(context.address))
    return el(
        "details.raw",
        el("summary", f"The span's {plural(len(span.attributes), 'attribute')}"),
        el(".payload", fields),
        download(context.address, "span.json", "The complete span, as JSON", span=span.span_id),
    )

"""One step: what it saw and who produced that, and what it produced and who used that."""

import polars as pl

from hoptrace_analysis.content import chat
from hoptrace_analysis.formatting.humanize import count, duration, plural, truncate
from hoptrace_analysis.model import CostSum, ModelRequest, Role, Step
from hoptrace_analysis.model.expired_format import is_expired
from hoptrace_analysis.reports.run.inspection import inspect_step
from hoptrace_dashboards.components import labels, payloads
from hoptrace_dashboards.components.controls import download
from hoptrace_dashboards.components.layout import Row, nothing
from hoptrace_dashboards.components.timeline.window import Window
from hoptrace_dashboards.markup import Content, Node, el, joined
from hoptrace_dashboards.state.page_context import PageContext
from hoptrace_dashboards.state.run_cache import CachedRun

_MOST_ITEMS = 25
_MOST_ATTRIBUTES = 150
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


def kind_of(step: Step) -> str:
    return "Turn" if step.starts_turn else _KINDS.get(step.role, "Span")


def panel(visit: PageContext, run: CachedRun, step: Step) -> Node:
    found = inspect_step(visit.query, run.case, step)
    is_call = step.role in (Role.MODEL, Role.COPY) and not step.starts_turn
    saw, produced = found.saw, found.produced
    said = chat.prompt(step) if is_call else []
    if said:
        saw = saw.filter(pl.col("kind") != "prompt")
        if answer := chat.answer(step):
            said, produced = [*said, *answer], produced.clear()
    sections = [
        _section("What it saw", _items(visit, run, step, saw, True), saw.height),
        _section("What it produced", _items(visit, run, step, produced, False), produced.height),
    ]
    if step.role in (Role.SEND, Role.STATE_WRITE):
        sections.reverse()
    # That a call's answer went back to its own turn goes without saying.
    users = found.used_by.filter((pl.col("channel") != "return") | step.starts_turn)
    is_bare = not (said or saw.height or produced.height)
    absent = "Nothing was recorded of what it saw or produced."
    if is_expired(step.span):
        absent = "What it saw and produced has expired."
    return el(
        "aside.card.step",
        _heading(visit, run, step),
        _troubles(run, step),
        _section("Conversation", payloads.chat(said), 1) if said else None,
        sections,
        nothing(absent) if is_bare else None,
        _section("Used by", _users(visit, run, users), users.height),
        _attributes(visit, step),
        key=step.span.span_id,
        aria_label="The chosen step",
    )


def _heading(visit: PageContext, run: CachedRun, step: Step) -> Node:
    start, end = (step.turn.start, step.turn.end) if step.starts_turn else (step.start, step.end)
    call = run.calls.get(step)
    bill = CostSum()
    for each in step.turn.calls if step.starts_turn else filter(None, [call]):
        bill.add(each)
    head = None if step.starts_turn else step.turn.start_step
    turn = (
        el("a.link", "its turn", href=visit.address.but(span=head.span.span_id)) if head else None
    )
    facts: list[Content] = [
        labels.agent(visit, step.turn.agent),
        turn,
        f"at {duration(run.case.offset_s(start))}",
        f"took {duration((end - start) / 1e9)}",
        labels.cost(bill.usd, bill.unpriced) if bill.known_usd or bill.unpriced else None,
    ]
    window = Window.of(run.case.run, visit.address)
    margin = max(end - start, (run.case.run.end - run.case.run.start) / run.report.spans * 5)
    ways = [
        el("a.link", "Zoom to it", href=window.url(start - margin, end + margin)),
        el(
            "a.link",
            "Trace back from it",
            href=visit.address.but(symptom=step.span.span_id, span=None),
            tip="Take this step for the symptom, and look for its cause",
        ),
    ]
    return el(
        "header",
        el(".about", el("span.kind", kind_of(step)), el("span", joined(ways))),
        el("h2", labels.name(step.span.name)),
        el("p.note", joined(facts)),
        _usage(step, call.request) if call and call.request else None,
    )


def _usage(step: Step, request: ModelRequest) -> Node:
    usage, model = request.usage, request.response_model or request.request_model
    cached = f" ({count(usage.cache_read)} cached)" if usage.cache_read else ""
    tokens = f"{count(usage.input)} tokens in{cached}, {count(usage.output)} out"
    named = labels.name(model) if model and model not in step.span.name else None
    return el("p.note", joined([named, tokens if usage.is_reported else "no usage reported"]))


def _troubles(run: CachedRun, step: Step) -> Content:
    span_id = step.span.span_id
    about = run.report.findings.filter(
        (pl.col("span_id") == span_id) | (pl.col("cause_span_id") == span_id),
        pl.col("kind") != "error",
    )
    return [
        el(".trouble.bad", truncate(step.error, 2000)) if step.error else None,
        [
            el(
                ".trouble",
                el("b", labels.finding_name(row["kind"]), ": "),
                truncate(row["summary"], 600),
            )
            for row in about.head(3).iter_rows(named=True)
        ],
    ]


def _section(title: str, content: Content, size: int) -> Node | None:
    return el("section", el("h3", title), content) if size else None


def _items(
    visit: PageContext, run: CachedRun, step: Step, rows: pl.DataFrame, is_seen: bool
) -> Node:
    """Of many, the last: they are what it acted on."""

    def item(row: Row) -> Node:
        source = run.steps.get(row["span_id"] or "")
        is_own = source is step
        url = None if is_own else run.url_of(visit.address, row["span_id"])
        name = row["name"] and el("span.faint", labels.name(row["name"]))
        what = el("a.link" if url else "b", row["kind"].capitalize(), href=url)
        by = el("span", "from ", labels.agent(visit, row["agent"], False)) if is_seen else None
        is_others = row["agent"] != step.turn.agent or row["kind"] in ("message", "state")
        body = _body(row, source, is_expired((source or step).span))
        return el(
            ".item", el(".about", el("span", what, " ", name), by if is_others else None), body
        )

    earlier = rows.height - _MOST_ITEMS
    more = nothing(f"{plural(earlier, 'earlier item')}, under Steps") if earlier > 0 else None
    return el(".items", more, map(item, rows.tail(_MOST_ITEMS).iter_rows(named=True)))


def _body(row: Row, source: Step | None, has_expired: bool) -> Node:
    """Each of a turn's prompts repeats the last, so they are folded."""
    if source is not None and source.role is Role.MODEL:
        if row["kind"] == "prompt" and (said := chat.prompt(source)):
            return el("details", el("summary", plural(len(said), "message")), payloads.chat(said))
        if row["kind"] == "answer" and not source.error and (said := chat.answer(source)):
            return payloads.chat(said)
    return payloads.payload(row["text"], is_expired=has_expired)


def _users(visit: PageContext, run: CachedRun, users: pl.DataFrame) -> Node:
    def user(row: Row) -> Node:
        is_here = row["run_id"] == run.report.run_id
        url = (
            run.url_of(visit.address, row["span_id"])
            if is_here
            else visit.address.to_run(row["run_id"], row["span_id"])
        )
        how = row["channel"] + ("" if is_here else ", in another run")
        return el(
            "a.button", labels.agent(visit, row["agent"], False), el("span.faint", how), href=url
        )

    distinct = users.unique(["agent", "channel", "run_id"], maintain_order=True)
    return el(".chips", map(user, distinct.head(_MOST_ITEMS).iter_rows(named=True)))


def _attributes(visit: PageContext, step: Step) -> Node:
    span = step.span
    everything = {"span id": span.span_id, "trace id": span.trace_id} | dict(span.attributes)
    return el(
        "details.raw",
        el("summary", f"The span's {plural(len(span.attributes), 'attribute')}"),
        el(".payload", payloads.fields(everything, 0, _MOST_ATTRIBUTES)),
        download(visit.address, "span.json", "The whole span, as JSON", span=span.span_id),
    )

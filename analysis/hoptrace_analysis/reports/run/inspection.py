"""One step: all that it saw, who produced that, and who used its output."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from hoptrace_analysis.content import payloads
from hoptrace_analysis.model import Channel, Role, Step
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.record import Record
from hoptrace_analysis.reports.run import turn_table
from hoptrace_analysis.reports.run.load_run import LoadedRun, load_run, run_of_span

_SEEN = dict.fromkeys(("kind", "name", "agent", "span_id", "text"), pl.String)
_USED = dict.fromkeys(("agent", "channel", "span_id", "run_id"), pl.String)
_GIVEN = {
    Role.MODEL: "prompt",
    Role.COPY: "prompt",
    Role.SEND: "payload",
    Role.STATE_WRITE: "value",
}


@dataclass(frozen=True, slots=True)
class Inspection(Record):
    run_id: str
    span_id: str
    name: str
    agent: str
    start_s: float
    seconds: float
    error: str | None
    # Each thing with the agent and span that produced it, in the order in which they came.
    saw: pl.DataFrame
    produced: pl.DataFrame
    used_by: pl.DataFrame


def inspect(query: Query, span: str) -> Inspection:
    case = load_run(query, run_of_span(query, span))
    return inspect_step(query, case, case.step(span))


def inspect_step(query: Query, case: LoadedRun, step: Step) -> Inspection:
    outputs = list(_outputs(step))
    produced = [row for _, row in outputs if row["kind"] != "result" or row["text"] is not None]
    return Inspection(
        case.run.id,
        step.span.span_id,
        step.span.name,
        step.turn.agent,
        case.offset_s(step.start),
        (step.end - step.start) / 1e9,
        step.error,
        turn_table.frame(
            [row for _, row in sorted(_seen(case, step), key=lambda pair: pair[0])], _SEEN
        ),
        turn_table.frame(produced, _SEEN),
        turn_table.frame(list(_users(query, case, step, [source for source, _ in outputs])), _USED),
    )


def _row(kind: str, name: str | None, by: Step | None, text: str | None) -> dict[str, Any]:
    agent, span_id = (by.turn.agent, by.span.span_id) if by else ("(entry)", None)
    return {"kind": kind, "name": name, "agent": agent, "span_id": span_id, "text": text}


def _seen(case: LoadedRun, step: Step) -> Iterator[tuple[int, dict[str, Any]]]:
    """A turn sees all that comes to it. A step within it sees what had come by its start."""
    turn, head = step.turn, step.turn.start_step
    is_turn = step.starts_turn or step.role is Role.AGENT
    by_ns = (
        turn.end
        if is_turn
        else step.end
        if step.role in (Role.RECEIVE, Role.STATE_READ)
        else step.start
    )
    if head is not None and (arguments := payloads.input_of(head).text) is not None:
        feeds = (
            h.source
            for h in turn.inbound
            if h.channel is not Channel.STATE and h.received_ns <= turn.start
        )
        sources = sorted((s for s in feeds if s), key=lambda source: source.turn is turn.caller)
        yield 0, _row("arguments", None, next(iter(sources), None), arguments)
    for handoff in turn.inbound:
        if handoff.channel not in (Channel.ENTRY, Channel.CALL) and handoff.received_ns <= by_ns:
            source = case.steps_by_ref.get(handoff.source_ref) if handoff.source_ref else None
            row = _row(
                handoff.channel.value,
                source.label if source else None,
                source,
                turn_table.payload_of(case, handoff),
            )
            yield (
                handoff.received_ns,
                row
                | {
                    "agent": handoff.sender,
                    "span_id": handoff.source_ref and handoff.source_ref[1],
                },
            )
    for callee in case.run.turns:
        if callee.caller is turn and callee.end <= by_ns:
            yield (
                callee.end,
                _row(
                    "result",
                    None,
                    callee.end_step,
                    callee.failure.error if callee.failure else turn_table.result_of(callee),
                ),
            )
    for call in turn.calls:
        made = call.step
        if made is not step and made.end <= by_ns:
            if is_turn and call.request and (prompt := payloads.input_of(made).text):
                yield made.start, _row("prompt", made.span.name, made, prompt)
            answer = (
                payloads.answer_of(made).text if call.request else None
            ) or payloads.output_of(made).text
            if made.error or answer is not None:
                yield made.end, _row("answer", made.span.name, made, made.error or answer)
    if (
        not is_turn
        and step.role not in (Role.SEND, Role.STATE_WRITE)
        and (own := payloads.input_of(step).text)
    ):
        yield (
            step.start,
            _row(_GIVEN.get(step.role, "arguments"), step.span.name, head or step, own),
        )


def _outputs(step: Step) -> Iterator[tuple[Step, dict[str, Any]]]:
    is_turn = step.starts_turn or step.role is Role.AGENT
    for each in step.turn.steps if is_turn else [step]:
        if each.role in (Role.SEND, Role.STATE_WRITE):
            kind = "message" if each.role is Role.SEND else "state"
            yield each, _row(kind, each.label, each, payloads.input_of(each).text)
    last = step.turn.end_step if is_turn else step
    if last is not None and last.role not in (Role.SEND, Role.STATE_WRITE):
        text = (
            turn_table.result_of(step.turn)
            if is_turn
            else payloads.answer_of(last).text or payloads.output_of(last).text
        )
        if text is not None or is_turn:
            yield last, _row("result", None, last, text)


def _users(
    query: Query, case: LoadedRun, step: Step, sources: list[Step]
) -> Iterator[dict[str, Any]]:
    turn = step.turn
    used = query(
        """
        select receiver as agent, channel, turn_id as span_id, run_id
        from (  -- Apart, each half can skip most of the table.
            from internal.handoffs where run_start_ns = $start and not from_other_run
            union all from internal.handoffs where from_other_run
        )
        where to_span_id is not null and from_span_id in (select unnest($ids::varchar[]))
        order by sent_ns
        """,
        {"ids": [source.span.span_id for source in sources], "start": case.run.start},
    )
    yield from used.iter_rows(named=True)
    is_call = step.role in (Role.MODEL, Role.TOOL)
    user = turn if is_call else turn.caller if turn.end_step in sources else None
    if user is not None:
        span_id = user.start_step and user.start_step.span.span_id
        yield {"agent": user.agent, "channel": "return", "span_id": span_id, "run_id": case.run.id}

"""Inspects one step: its inputs and who produced them, and its outputs and who used them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from hoptrace_analysis.content import payloads
from hoptrace_analysis.content.events import events_of
from hoptrace_analysis.content.turn_payloads import turn_result
from hoptrace_analysis.model import Channel, Role, Step, Turn
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.frames import build_frame
from hoptrace_analysis.reports.record import Record
from hoptrace_analysis.reports.run import turn_content
from hoptrace_analysis.reports.run.load_run import LoadedRun, load_run, run_of_span
from hoptrace_analysis.reports.run.whole_spans import restore_prompts

_CONTENT_COLUMNS = dict.fromkeys(("kind", "name", "agent", "span_id", "text"), pl.String)
_EVENT_COLUMNS = dict.fromkeys(("kind", "name", "span_id", "text"), pl.String)
_CONSUMER_COLUMNS = dict.fromkeys(("agent", "channel", "span_id", "run_id"), pl.String)
_INPUT_KINDS = {
    Role.MODEL: "prompt",
    Role.COPY: "prompt",
    Role.SEND: "payload",
    Role.STATE_WRITE: "value",
}
_TimedRow = tuple[int, dict[str, Any]]  # When the input arrived, and its row.


@dataclass(frozen=True, slots=True)
class Inspection(Record):
    run_id: str
    span_id: str
    name: str
    agent: str
    start_s: float
    seconds: float
    error: str | None
    # The step's inputs in order of arrival, each with the agent and span that produced it.
    saw: pl.DataFrame
    produced: pl.DataFrame
    used_by: pl.DataFrame
    # Exceptions with their stack traces, and interrupts with their questions. A turn has those of
    # its steps.
    events: pl.DataFrame = field(default_factory=lambda: build_frame([], _EVENT_COLUMNS))


def inspect(query: Query, span: str) -> Inspection:
    loaded = load_run(query, run_of_span(query, span))
    return inspect_step(query, loaded, loaded.step(span))


def inspect_step(query: Query, loaded: LoadedRun, step: Step) -> Inspection:
    is_turn = step.starts_turn or step.role is Role.AGENT
    # Each prompt of a turn repeats the one before, so a long turn shows only its latest.
    calls = [call.step for call in reversed(step.turn.calls) if call.request] if is_turn else []
    restore_prompts(query, [step, *calls])
    outputs = list(_outputs(step))
    inputs = [row for _, row in sorted(_timed_inputs(loaded, step), key=lambda pair: pair[0])]
    consumers = list(_consumers(query, loaded, step, [source for source, _ in outputs]))
    produced = [row for _, row in outputs if row["kind"] != "result" or row["text"] is not None]
    return Inspection(
        loaded.run.id,
        step.span.span_id,
        step.span.name,
        step.turn.agent,
        loaded.offset_s(step.start),
        (step.end - step.start) / 1e9,
        step.error,
        build_frame(inputs, _CONTENT_COLUMNS),
        build_frame(produced, _CONTENT_COLUMNS),
        build_frame(consumers, _CONSUMER_COLUMNS),
        build_frame(_event_rows(step.turn.steps if is_turn else [step]), _EVENT_COLUMNS),
    )


def _event_rows(steps: list[Step]) -> list[dict[str, Any]]:
    return [
        event._asdict() | {"span_id": step.span.span_id}
        for step in steps
        for event in events_of(step)
    ]


def _content_row(
    kind: str, name: str | None, producer: Step | None, text: str | None
) -> dict[str, Any]:
    agent, span_id = (producer.turn.agent, producer.span.span_id) if producer else ("(entry)", None)
    return {"kind": kind, "name": name, "agent": agent, "span_id": span_id, "text": text}


def _timed_inputs(loaded: LoadedRun, step: Step) -> Iterator[_TimedRow]:
    """Yield a step's inputs.

    A turn's inputs are everything that it received. A step inside a turn has only the inputs that
    had arrived by the time it started.
    """
    turn = step.turn
    is_turn = step.starts_turn or step.role is Role.AGENT
    if is_turn:
        cutoff_ns = turn.end
    else:
        cutoff_ns = step.end if step.role in (Role.RECEIVE, Role.STATE_READ) else step.start
    yield from _turn_arguments(turn)
    yield from _received_handoffs(loaded, turn, cutoff_ns)
    yield from _callee_results(loaded, turn, cutoff_ns)
    yield from _call_contents(step, cutoff_ns, with_prompts=is_turn)
    has_input = not is_turn and step.role not in (Role.SEND, Role.STATE_WRITE)
    if has_input and (text := payloads.input_of(step).text):
        kind = _INPUT_KINDS.get(step.role, "arguments")
        yield step.start, _content_row(kind, step.span.name, turn.start_step or step, text)


def _turn_arguments(turn: Turn) -> Iterator[_TimedRow]:
    if turn.start_step is None or (arguments := payloads.input_of(turn.start_step).text) is None:
        return
    sources = [
        handoff.source
        for handoff in turn.inbound
        if handoff.source
        and handoff.channel is not Channel.STATE
        and handoff.received_ns <= turn.start
    ]
    # The caller counts as the producer only if no other agent handed anything to the turn.
    producer = min(sources, key=lambda source: source.turn is turn.caller, default=None)
    yield 0, _content_row("arguments", None, producer, arguments)


def _received_handoffs(loaded: LoadedRun, turn: Turn, cutoff_ns: int) -> Iterator[_TimedRow]:
    for handoff in turn.inbound:
        if handoff.channel in (Channel.ENTRY, Channel.CALL) or handoff.received_ns > cutoff_ns:
            continue
        source = loaded.steps_by_ref.get(handoff.source_ref) if handoff.source_ref else None
        payload = turn_content.payload_of(loaded, handoff)
        row = _content_row(handoff.channel.value, source.label if source else None, source, payload)
        row |= {"agent": handoff.sender, "span_id": handoff.source_ref and handoff.source_ref[1]}
        yield handoff.received_ns, row


def _callee_results(loaded: LoadedRun, turn: Turn, cutoff_ns: int) -> Iterator[_TimedRow]:
    for callee in loaded.run.turns:
        if callee.caller is turn and callee.end <= cutoff_ns:
            text = callee.failure.error if callee.failure else turn_result(callee)
            yield callee.end, _content_row("result", None, callee.end_step, text)


def _call_contents(step: Step, cutoff_ns: int, with_prompts: bool) -> Iterator[_TimedRow]:
    """Yield the answers, and optionally the prompts, of the other calls in the step's turn."""
    for call in step.turn.calls:
        call_step, name = call.step, call.step.span.name
        if call_step is step or call_step.end > cutoff_ns:
            continue
        if with_prompts and call.request and (prompt := payloads.input_of(call_step).text):
            yield call_step.start, _content_row("prompt", name, call_step, prompt)
        model_answer = payloads.answer_of(call_step).text if call.request else None
        answer = model_answer or payloads.output_of(call_step).text
        if call_step.error or answer is not None:
            yield call_step.end, _content_row("answer", name, call_step, call_step.error or answer)


def _outputs(step: Step) -> Iterator[tuple[Step, dict[str, Any]]]:
    is_turn = step.starts_turn or step.role is Role.AGENT
    for candidate in step.turn.steps if is_turn else [step]:
        if candidate.role in (Role.SEND, Role.STATE_WRITE):
            kind = "message" if candidate.role is Role.SEND else "state"
            yield (
                candidate,
                _content_row(kind, candidate.label, candidate, payloads.input_of(candidate).text),
            )
    last_step = step.turn.end_step if is_turn else step
    if last_step is not None and last_step.role not in (Role.SEND, Role.STATE_WRITE):
        text = (
            turn_result(step.turn)
            if is_turn
            else payloads.answer_of(last_step).text or payloads.output_of(last_step).text
        )
        if text is not None or is_turn:
            yield last_step, _content_row("result", None, last_step, text)


def _consumers(
    query: Query, loaded: LoadedRun, step: Step, sources: list[Step]
) -> Iterator[dict[str, Any]]:
    """Yield a row for each turn that received the output of one of the `sources`."""
    turn = step.turn
    handoffs = query(
        """
        select receiver as agent, channel, turn_id as span_id, run_id
        from (  -- As separate queries, each half can skip most of the table.
            from internal.handoffs where run_start_ns = $start and not from_other_run
            union all from internal.handoffs where from_other_run
        )
        where to_span_id is not null and from_span_id in (select unnest($ids::varchar[]))
        order by sent_ns
        """,
        {"ids": [source.span.span_id for source in sources], "start": loaded.run.start},
    )
    yield from handoffs.iter_rows(named=True)
    is_call = step.role in (Role.MODEL, Role.TOOL)
    consumer = turn if is_call else turn.caller if turn.end_step in sources else None
    if consumer is not None:
        span_id = consumer.start_step and consumer.start_step.span.span_id
        yield {
            "agent": consumer.agent,
            "channel": "return",
            "span_id": span_id,
            "run_id": loaded.run.id,
        }

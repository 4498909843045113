"""Inspects one step: its inputs and who produced them, and its outputs and who used them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import polars as pl

from hoptrace_analysis.content import chat, payloads, step_values, turn_payloads
from hoptrace_analysis.content.copies import Copies
from hoptrace_analysis.content.decoding import decoded_text
from hoptrace_analysis.content.events import Event, events_of
from hoptrace_analysis.model import Channel, Role, Step, Turn
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.frames import build_frame
from hoptrace_analysis.reports.record import INTERNAL, Record
from hoptrace_analysis.reports.run import turn_content
from hoptrace_analysis.reports.run.load_run import LoadedRun, load_run, run_of_span
from hoptrace_analysis.reports.run.whole_spans import restore_prompts

_CONTENT_COLUMNS = dict.fromkeys(("kind", "name", "agent", "span_id", "text"), pl.String)
_EVENT_COLUMNS = dict.fromkeys(("kind", "name", "span_id", "text"), pl.String)
_CONSUMER_COLUMNS = dict.fromkeys(("agent", "channel", "span_id", "run_id"), pl.String)
_CALL_ROLES = (Role.MODEL, Role.COPY)
# The name of a result that stands in for a return value.
LAST_ANSWER = "the model's last answer, as no return value was recorded"
_Prompts = dict[Step, list[chat.ChatMessage]]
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
    # For each prompt's span, how many of its first messages the turn's previous prompt had too.
    repeated: dict[str, int] = field(default_factory=dict, metadata=INTERNAL)


def inspect(query: Query, span: str) -> Inspection:
    loaded = load_run(query, run_of_span(query, span), only_content=True)
    return inspect_step(query, loaded, loaded.step(span))


def inspect_step(query: Query, loaded: LoadedRun, step: Step) -> Inspection:
    is_turn = _is_turn(step)
    copies = loaded.copies
    calls = _calls_to_read(step)
    next_call = copies.next_call(step) if step.role is Role.TOOL else None
    reporters = (each for call in reversed(calls) for each in chat.reporters(call))
    restore_prompts(query, [step, *reporters, *filter(None, [next_call])])
    prompts = {call: chat.prompt(call) for call in calls}
    outputs = list(_outputs(step, copies))
    timed_inputs = _timed_inputs(loaded, step, prompts)
    inputs = [row for _, row in sorted(timed_inputs, key=lambda pair: pair[0])]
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
        build_frame(_event_rows([step, *step.turn.steps] if is_turn else [step]), _EVENT_COLUMNS),
        {
            later.span.span_id: chat.count_repeated(prompts[earlier], prompts[later])
            for earlier, later in pairwise(calls)
        },
    )


def _is_turn(step: Step) -> bool:
    return step.starts_turn or step.role is Role.AGENT


def _calls_to_read(step: Step) -> list[Step]:
    """A turn's model calls, or a model call and the one before it."""
    calls = [call.step for call in step.turn.calls if call.request]
    if _is_turn(step):
        return calls
    if step.role not in _CALL_ROLES:
        return []
    return [*[call for call in calls if call is not step and call.end <= step.start][-1:], step]


def _event_rows(steps: list[Step]) -> list[dict[str, Any]]:
    """An exception that passes through several spans is listed once, at the innermost."""
    found: dict[Event, Step] = {}
    rows: dict[tuple[Event, Step], None] = {}
    for step in sorted(dict.fromkeys(steps), key=lambda step: (step.end, -step.start)):
        for event in events_of(step):
            inner = found.get(event)
            if inner is None or inner.start < step.start:
                rows[event, step] = None
            found[event] = step
    return [event._asdict() | {"span_id": step.span.span_id} for event, step in rows]


def _content_row(
    kind: str, name: str | None, producer: Step | None, text: str | None
) -> dict[str, Any]:
    agent, span_id = (producer.turn.agent, producer.span.span_id) if producer else ("(entry)", None)
    return {"kind": kind, "name": name, "agent": agent, "span_id": span_id, "text": text}


def _timed_inputs(loaded: LoadedRun, step: Step, prompts: _Prompts) -> Iterator[_TimedRow]:
    """Yield a step's inputs.

    A turn's inputs are everything that it received. A step inside a turn has only the inputs that
    had arrived by the time it started.
    """
    turn, is_turn, copies = step.turn, _is_turn(step), loaded.copies
    if is_turn:
        cutoff_ns = turn.end
    else:
        cutoff_ns = step.end if step.role in (Role.RECEIVE, Role.STATE_READ) else step.start
    yield from _turn_arguments(turn)
    yield from _received_handoffs(loaded, turn, cutoff_ns)
    yield from _callee_results(loaded, turn, cutoff_ns)
    yield from _call_contents(step, cutoff_ns, copies, prompts if is_turn else {})
    if is_turn:
        if instructions := step_values.instructions(step):
            yield -1, _content_row("instructions", None, step, instructions)
    elif step.role not in (Role.SEND, Role.STATE_WRITE):
        is_call = step.role in _CALL_ROLES
        if text := _prompt_text(step, prompts[step]) if is_call else copies.arguments(step):
            kind = "prompt" if is_call else "arguments"
            yield step.start, _content_row(kind, step.span.name, turn.start_step or step, text)


def _prompt_text(call: Step, prompt: list[chat.ChatMessage]) -> str | None:
    """The prompt in the form that it was recorded in, unless that lacks a message or a gap."""
    recorded = payloads.input_of(call).text
    if not prompt:
        return step_values.given(call)
    if recorded and chat.parse_prompt(recorded) == prompt:
        return decoded_text(recorded)
    return chat.to_json(prompt)


def _turn_arguments(turn: Turn) -> Iterator[_TimedRow]:
    start = turn.start_step
    if (
        start is None
        or start.role in _CALL_ROLES
        or (arguments := step_values.given(start)) is None
    ):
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
            name, text = (
                (None, callee.failure.error) if callee.failure else _result(callee, loaded.copies)
            )
            yield callee.end, _content_row("result", name, callee.end_step, text)


def _result(turn: Turn, copies: Copies) -> tuple[str | None, str | None]:
    """The name and the text of a turn's result."""
    if (result := turn_payloads.turn_result(turn, copies)) is None:
        return None, None
    return LAST_ANSWER if result.is_assumed else None, result.whole


def _call_contents(
    step: Step, cutoff_ns: int, copies: Copies, prompts: _Prompts
) -> Iterator[_TimedRow]:
    """Yield the answers of the other calls in the step's turn, and these prompts of theirs."""
    for call in step.turn.calls:
        call_step, name = call.step, call.step.span.name
        if (call_step is step and step not in prompts) or call_step.end > cutoff_ns:
            continue
        if call_step in prompts and (prompt := _prompt_text(call_step, prompts[call_step])):
            yield call_step.start, _content_row("prompt", name, call_step, prompt)
        answer = step_values.said(call_step) if call.request else copies.result(call_step)
        if call_step.error or answer is not None:
            yield call_step.end, _content_row("answer", name, call_step, call_step.error or answer)


def _outputs(step: Step, copies: Copies) -> Iterator[tuple[Step, dict[str, Any]]]:
    is_turn = _is_turn(step)
    for candidate in step.turn.steps if is_turn else [step]:
        if candidate.role in (Role.SEND, Role.STATE_WRITE):
            kind = "message" if candidate.role is Role.SEND else "state"
            yield (
                candidate,
                _content_row(kind, candidate.label, candidate, step_values.given(candidate)),
            )
    last_step = step.turn.end_step if is_turn else step
    if last_step is None or last_step.role in (Role.SEND, Role.STATE_WRITE):
        return
    if is_turn:
        name, text = _result(step.turn, copies)
        yield last_step, _content_row("result", name, last_step, text)
    elif (
        text := step_values.said(step) if step.role in _CALL_ROLES else copies.result(step)
    ) is not None:
        yield step, _content_row("result", None, step, text)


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

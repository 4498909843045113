"""A post-mortem's tables of turns and handoffs: what each turn received, produced and cost."""

import re
from collections.abc import Mapping
from typing import Any

import polars as pl

from hoptrace_analysis.content import answers, results, step_values
from hoptrace_analysis.content.copies import Copies
from hoptrace_analysis.content.decoding import decoded_text
from hoptrace_analysis.content.events import INTERRUPT, events_of
from hoptrace_analysis.content.turn_payloads import newest, turn_result
from hoptrace_analysis.dialects import langgraph
from hoptrace_analysis.formatting.humanize import plural
from hoptrace_analysis.model import Channel, CostSum, Handoff, Result, Role, Step, Turn
from hoptrace_analysis.reports.frames import build_frame
from hoptrace_analysis.reports.run.load_run import LoadedRun, preview
from hoptrace_analysis.reports.run.turn_content import payload_of
from hoptrace_analysis.rootcause.causal_graph import Edge

# The label of a result that stands in for a return value.
LAST_SAID = "last said"
_MAX_ITEMS = 20
_MAX_STEPS = 50
_FENCE = re.compile(r"```\w*|</?code>")
_STEP_FIELDS = ("kind", "name", "span_id", "input", "output", "error")
_HANDOFF_COLUMNS = {
    "sender": pl.String,
    "receiver": pl.String,
    "channel": pl.String,
    "span_id": pl.String,
    "sent_s": pl.Float64,
    "wait_s": pl.Float64,
    "payload": pl.String,
}
_TURN_COLUMNS = {
    "start_s": pl.Float64,
    "seconds": pl.Float64,
    "agent": pl.String,
    "span_id": pl.String,
    "received": pl.List(pl.Struct(_HANDOFF_COLUMNS)),
    "produced": pl.List(
        pl.Struct(
            {
                "what": pl.String,
                "span_id": pl.String,
                "payload": pl.String,
                "is_assumed": pl.Boolean,
            }
        )
    ),
    "cost_usd": pl.Float64,
    "unpriced_calls": pl.Int64,
    "error": pl.String,
    "steps": pl.List(pl.Struct(dict.fromkeys(_STEP_FIELDS, pl.String))),
}


def turn_history(loaded: LoadedRun) -> pl.DataFrame:
    """Return a row for each turn, in order. This is `Postmortem.story`.

    A run with no agents has one row for all of its calls.
    """
    rows = [_turn_row(loaded, turn, is_whole=False) for turn in _told_turns(loaded)]
    return build_frame(rows, _TURN_COLUMNS)


def whole_turn(loaded: LoadedRun, span_id: str) -> dict[str, Any]:
    """Return the row of `turn_history` that has this span id, with nothing left out."""
    turn = next(t for t in _told_turns(loaded) if _first_step(t).span.span_id == span_id)
    return _turn_row(loaded, turn, is_whole=True)


def output_label(item: Mapping[str, Any]) -> str:
    """If no return value was recorded, the model's last words stand in, and may not be it."""
    return LAST_SAID if item["is_assumed"] else str(item["what"])


def may_be_shortened(row: Mapping[str, Any]) -> bool:
    return len(row["steps"]) > _MAX_STEPS or _MAX_ITEMS in map(
        len, (row["received"], row["produced"])
    )


def _told_turns(loaded: LoadedRun) -> list[Turn]:
    return loaded.run.turns or ([loaded.run.unowned] if loaded.run.unowned.calls else [])


def _first_step(turn: Turn) -> Step:
    return turn.start_step or turn.calls[0].step


def _turn_row(loaded: LoadedRun, turn: Turn, is_whole: bool) -> dict[str, Any]:
    start, end = (turn.start, turn.end) if turn.start_step else (loaded.run.start, loaded.run.end)
    cost = CostSum()
    for call in turn.calls:
        cost.add(call)
    max_items = None if is_whole else _MAX_ITEMS
    return {
        "start_s": loaded.offset_s(start),
        "seconds": (end - start) / 1e9,
        "agent": turn.agent,
        "span_id": _first_step(turn).span.span_id,
        "received": [_handoff_row(loaded, handoff) for handoff in turn.inbound[:max_items]],
        "produced": _output_rows(turn, loaded.copies, max_items),
        "cost_usd": cost.usd,
        "unpriced_calls": cost.unpriced,
        "error": turn.failure.error if turn.failure else None,
        "steps": _step_rows(turn, loaded.copies, is_whole),
    }


def edge_table(loaded: LoadedRun, edges: list[Edge]) -> pl.DataFrame:
    """Return a row for each edge of the causal graph, in the form of a handoff."""
    return build_frame(
        [
            _handoff_row(loaded, edge.handoff) if edge.handoff else _implicit_edge_row(loaded, edge)
            for edge in edges
        ],
        _HANDOFF_COLUMNS,
    )


def _handoff_row(loaded: LoadedRun, handoff: Handoff) -> dict[str, Any]:
    return {
        "sender": handoff.sender,
        "receiver": handoff.receiver,
        "channel": handoff.channel.value,
        "span_id": handoff.source_ref[1] if handoff.source_ref else None,
        "sent_s": loaded.offset_s(handoff.sent_ns),
        "wait_s": handoff.wait_ns / 1e9,
        "payload": preview(_payload(loaded, handoff)),
    }


def _payload(loaded: LoadedRun, handoff: Handoff) -> str | None:
    """For a framework's agent, what it was asked, without the messages' structure around that."""
    start = handoff.turn.start_step if handoff.turn else None
    is_asked = start and not start.from_shim and handoff.channel in (Channel.CALL, Channel.ENTRY)
    asked = step_values.given(start) if start and is_asked else None
    return newest(asked) if asked else payload_of(loaded, handoff)


def _implicit_edge_row(loaded: LoadedRun, edge: Edge) -> dict[str, Any]:
    """Describe an edge that is not a handoff: a return to the caller, or a continuation."""
    result = turn_result(edge.sender, loaded.copies)
    return {
        "sender": edge.sender.agent,
        "receiver": edge.receiver.agent,
        "channel": "return" if edge.sender.caller is edge.receiver else "continuation",
        "span_id": edge.sender.end_step and edge.sender.end_step.span.span_id,
        "sent_s": loaded.offset_s(edge.sent_ns),
        "wait_s": 0.0,
        "payload": preview(result.text) if result else None,
    }


def _step_rows(turn: Turn, copies: Copies, is_whole: bool) -> list[dict[str, Any]]:
    """What the turn's model said, and what was called and returned. A long turn keeps its ends."""
    events: list[tuple[int, Step | Result]] = [(r.step.start, r) for r in turn.results]
    asking = {result.asked_by for result in turn.results}
    for step in (call.step for call in turn.calls if call.request):
        answer = answers.answer_of(step)
        # A request is shown with its result, and code with what it printed.
        is_shown = not answer.text and step in asking
        if step.error or not (is_shown or results.ran_code(step)):
            events.append((step.start, step))
    events.sort(key=lambda event: event[0])
    left_out = 0 if is_whole else max(len(events) - _MAX_STEPS, 0)
    del events[_MAX_STEPS // 2 : _MAX_STEPS // 2 + left_out]
    rows = [_step_row(event, copies) for _, event in events]
    if left_out:
        rows.insert(_MAX_STEPS // 2, ("gap", plural(left_out, "more step"), None, None, None, None))
    return [dict(zip(_STEP_FIELDS, row, strict=True)) for row in rows]


def _step_row(event: Step | Result, copies: Copies) -> tuple[str | None, ...]:
    if isinstance(event, Step):
        said = newest(step_values.said(event) or "")
        return (
            "model",
            event.span.name,
            event.span.span_id,
            None,
            preview(said or None),
            event.error,
        )
    kind = "delegate" if event.is_delegate else "tool" if event.step.role is Role.TOOL else "code"
    if kind == "code":
        texts = _FENCE.sub("", answers.code_in(event.request)), event.text
    elif kind == "tool":
        texts = copies.arguments(event.step) or "", copies.result(event.step)
    else:
        result = turn_result(event.step.turn, copies)
        texts = newest(decoded_text(event.request)), result.text if result else event.text
    asked, returned = (preview(text and answers.plain(text)) for text in texts)
    return kind, event.name, event.step.span.span_id, asked or None, returned, event.error


def _output_rows(turn: Turn, copies: Copies, limit: int | None) -> list[dict[str, Any]]:
    outputs = []
    for step in turn.steps:
        if step.role is Role.SEND:
            outputs.append(
                (
                    f"sent to {step.recipient or step.label or 'a queue'}",
                    step,
                    step_values.given(step),
                )
            )
        elif step.role is Role.STATE_WRITE:
            verb = (
                "tried to write" if step.state_access and step.state_access.is_rejected else "wrote"
            )
            outputs.append((f"{verb} {step.label}", step, step_values.given(step)))
        elif step.is_paused and not any(child.is_paused for child in step.children):
            questions = (event.text for event in events_of(step) if event.kind == INTERRUPT)
            outputs += [("paused to ask", step, question) for question in questions]
    result = turn_result(turn, copies)
    if result and turn.end_step:
        outputs.append(("returned", turn.end_step, result.text))
    if turn.start_step is not None and (keys := ", ".join(langgraph.state_update(turn.start_step))):
        outputs.append((f"wrote state[{keys}]", turn.start_step, None))
    return [
        {
            "what": what,
            "span_id": step.span.span_id,
            "payload": preview(text),
            "is_assumed": what == "returned" and result is not None and result.is_assumed,
        }
        for what, step, text in outputs[:limit]
    ]

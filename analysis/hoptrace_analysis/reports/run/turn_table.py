"""Who got what from whom, waited how long, and produced what."""

from typing import Any

import polars as pl
import pyarrow as pa

from hoptrace_analysis.content import payloads
from hoptrace_analysis.dialects import langgraph
from hoptrace_analysis.findings.payloads import last_model_call
from hoptrace_analysis.model import Channel, CostSum, Handoff, Role, Turn
from hoptrace_analysis.model.span import EXPIRED
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.run.load_run import LoadedRun, preview
from hoptrace_analysis.reports.scope import Scope
from hoptrace_analysis.rootcause.causal_graph import Edge

_MAX_ITEMS = 20
_PASSAGE = {
    "sender": pl.String,
    "receiver": pl.String,
    "channel": pl.String,
    "span_id": pl.String,
    "sent_s": pl.Float64,
    "wait_s": pl.Float64,
    "payload": pl.String,
}
_STORY = {
    "start_s": pl.Float64,
    "seconds": pl.Float64,
    "agent": pl.String,
    "span_id": pl.String,
    "received": pl.List(pl.Struct(_PASSAGE)),
    "produced": pl.List(pl.Struct({"what": pl.String, "span_id": pl.String, "payload": pl.String})),
    "cost_usd": pl.Float64,
    "unpriced_calls": pl.Int64,
    "error": pl.String,
}


def story(case: LoadedRun) -> pl.DataFrame:
    """A row for each turn, in order."""
    rows = []
    for turn in case.run.turns:
        bill = CostSum()
        for call in turn.calls:
            bill.add(call)
        rows.append(
            {
                "start_s": case.offset_s(turn.start),
                "seconds": (turn.end - turn.start) / 1e9,
                "agent": turn.agent,
                "span_id": turn.start_step and turn.start_step.span.span_id,
                "received": [_passage(case, handoff) for handoff in turn.inbound[:_MAX_ITEMS]],
                "produced": _produced(turn),
                "cost_usd": bill.usd,
                "unpriced_calls": bill.unpriced,
                "error": turn.failure.error if turn.failure else None,
            }
        )
    return frame(rows, _STORY)


def frame(rows: list[dict[str, Any]], schema: dict[str, Any]) -> pl.DataFrame:
    # By way of Arrow: Polars builds nested columns from Python ten times more slowly.
    layout = pl.DataFrame(schema=schema).to_arrow(compat_level=pl.CompatLevel.oldest()).schema
    return pl.DataFrame(pa.Table.from_pylist(rows, layout))


def passages(case: LoadedRun, hops: list[Edge]) -> pl.DataFrame:
    return frame(
        [_passage(case, h.handoff) if h.handoff else _return(case, h) for h in hops], _PASSAGE
    )


def payload_of(case: LoadedRun, handoff: Handoff) -> str | None:
    step = handoff.payload_step or (
        case.steps_by_ref.get(handoff.source_ref) if handoff.source_ref else handoff.target
    )
    if step is None:
        return None
    if handoff.channel is Channel.VALUE:
        return payloads.output_of(step).text
    if not step.from_shim and step.role is not Role.SEND and handoff.channel is not Channel.CALL:
        # A framework hands over its whole state. What is new in that is what the sender said.
        return result_of(handoff.source.turn) if handoff.source else None
    return payloads.input_of(step).text


def has_expired(query: Query, run: Scope) -> bool:
    """Whether a run's content has been removed. One of its spans stands for the rest."""
    traces = query(
        f"select trace_id, first_seq, last_seq from internal.traces where {run.where} limit 1",
        run.parameters,
    )
    span = """
        select attributes ->> $mark from internal.spans
        where seq between $first_seq and $last_seq and trace_id = $trace_id limit 1
    """
    marks = (query(span, trace | {"mark": f"/{EXPIRED}"}) for trace in traces.to_dicts())
    return any(mark.to_series().count() for mark in marks)


def result_of(turn: Turn) -> str | None:
    if turn.end_step is None:
        return None
    if not turn.end_step.from_shim and (call := last_model_call(turn, turn.end)):
        return payloads.answer_of(call).text
    return payloads.output_of(turn.end_step).text


def _passage(case: LoadedRun, handoff: Handoff) -> dict[str, Any]:
    return {
        "sender": handoff.sender,
        "receiver": handoff.receiver,
        "channel": handoff.channel.value,
        "span_id": handoff.source_ref[1] if handoff.source_ref else None,
        "sent_s": case.offset_s(handoff.sent_ns),
        "wait_s": handoff.wait_ns / 1e9,
        "payload": preview(payload_of(case, handoff)),
    }


def _return(case: LoadedRun, hop: Edge) -> dict[str, Any]:
    return {
        "sender": hop.sender.agent,
        "receiver": hop.receiver.agent,
        "channel": "return" if hop.sender.caller is hop.receiver else "continuation",
        "span_id": hop.sender.end_step and hop.sender.end_step.span.span_id,
        "sent_s": case.offset_s(hop.sent_ns),
        "wait_s": 0.0,
        "payload": preview(result_of(hop.sender)),
    }


def _produced(turn: Turn) -> list[dict[str, Any]]:
    outputs = []
    for step in turn.steps:
        if step.role is Role.SEND:
            outputs.append(
                (
                    f"sent to {step.recipient or step.label or 'a queue'}",
                    step,
                    payloads.input_of(step).text,
                )
            )
        elif step.role is Role.STATE_WRITE:
            verb = (
                "tried to write" if step.state_access and step.state_access.is_rejected else "wrote"
            )
            outputs.append((f"{verb} {step.label}", step, payloads.input_of(step).text))
    if turn.end_step is not None and (result := result_of(turn)) is not None:
        outputs.append(("returned", turn.end_step, result))
    if turn.start_step is not None and (keys := ", ".join(langgraph.state_update(turn.start_step))):
        outputs.append((f"wrote state[{keys}]", turn.start_step, None))
    return [
        {"what": what, "span_id": step.span.span_id, "payload": preview(text)}
        for what, step, text in outputs[:_MAX_ITEMS]
    ]

"""Looks up the content that a handoff carried or a turn returned."""

from hoptrace_analysis.content import payloads
from hoptrace_analysis.findings.payloads import last_model_call
from hoptrace_analysis.model import Channel, Handoff, Role, Turn
from hoptrace_analysis.model.span import EXPIRED
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.run.load_run import LoadedRun
from hoptrace_analysis.reports.scope import Scope


def payload_of(loaded: LoadedRun, handoff: Handoff) -> str | None:
    """Return the text that a handoff carried, or None if it was not recorded."""
    step = handoff.payload_step or (
        loaded.steps_by_ref.get(handoff.source_ref) if handoff.source_ref else handoff.target
    )
    if step is None:
        return None
    if handoff.channel is Channel.VALUE:
        return payloads.output_of(step).text
    if not step.from_shim and step.role is not Role.SEND and handoff.channel is not Channel.CALL:
        # A framework passes on its whole state. The new part of that is the sender's result.
        return turn_result(handoff.source.turn) if handoff.source else None
    return payloads.input_of(step).text


def has_expired(query: Query, run: Scope) -> bool:
    """Return whether retention has removed the run's content. It checks only one span."""
    traces = query(
        f"select trace_id, first_seq, last_seq from internal.traces where {run.where} limit 1",
        run.parameters,
    )
    span_query = """
        select attributes ->> $attribute from internal.spans
        where seq between $first_seq and $last_seq and trace_id = $trace_id limit 1
    """
    results = (
        query(span_query, trace | {"attribute": f"/{EXPIRED}"}) for trace in traces.to_dicts()
    )
    return any(result.to_series().count() for result in results)


def turn_result(turn: Turn) -> str | None:
    """Return a turn's output. For a framework's turn, that is its last model call's answer."""
    if turn.end_step is None:
        return None
    if not turn.end_step.from_shim and (call := last_model_call(turn, turn.end)):
        return payloads.answer_of(call).text
    return payloads.output_of(turn.end_step).text

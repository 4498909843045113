"""Looks up the content that a handoff carried, and whether a run's has expired."""

from hoptrace_analysis.content import step_values, turn_payloads
from hoptrace_analysis.model import Channel, Handoff, Step
from hoptrace_analysis.model.span import EXPIRED
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.run.load_run import LoadedRun
from hoptrace_analysis.reports.scope import Scope


def payload_step(loaded: LoadedRun, handoff: Handoff) -> Step | None:
    """Return the step that holds a handoff's payload, which may be in an upstream run."""
    return handoff.payload_step or (
        loaded.steps_by_ref.get(handoff.source_ref) if handoff.source_ref else handoff.target
    )


def payload_of(loaded: LoadedRun, handoff: Handoff) -> str | None:
    """Return the text that a handoff carried, or None if it was not recorded."""
    step = payload_step(loaded, handoff)
    if step is None:
        return None
    if turn_payloads.passes_state(handoff, step):
        return turn_payloads.senders_result(handoff, step, loaded.copies)
    return (
        step_values.returned(step) if handoff.channel is Channel.VALUE else step_values.given(step)
    )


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

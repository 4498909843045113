"""Index tables, which a store uses to find the runs that a new span may change."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from hoptrace_analysis.attribution.grouping import join_keys, linked_trace_ids
from hoptrace_analysis.facts.tables import BOOL, INT, TEXT, Row, table
from hoptrace_analysis.model import Run, Source, Trace


@table("traces", True, trace_id=TEXT)
def _traces(run: Run) -> Iterator[Row]:
    return ((trace.trace_id,) for trace in run.traces)


@table("links", True, trace_id=TEXT, linked_id=TEXT, joins=BOOL)
def _links(run: Run) -> Iterator[Row]:
    for trace in run.traces:
        keys = join_keys(trace)
        for linked_id in sorted(linked_trace_ids(trace) | keys):
            yield trace.trace_id, linked_id, linked_id in keys


CALL_KEYS = pa.schema(
    {
        "trace_id": TEXT,
        "is_lone": BOOL,
        "emitter": TEXT,
        "response_id": TEXT,
        "input_tokens": INT,
        "output_tokens": INT,
        "start_ns": INT,
        "end_ns": INT,
        "is_sent": BOOL,
    }
)


def call_keys(traces: Iterable[Trace]) -> Iterator[Row]:
    for trace in traces:
        may_be_copy = trace.may_be_copy or any(s.source is Source.TELEMETRY for s in trace.sourced)
        for step in trace.sourced:
            # Where calls have no id, that of their turn finds the other record of them.
            if step.turn_id:
                turn = step.span.scope, f"turn {step.turn_id}", None, None
                yield trace.trace_id, may_be_copy, *turn, step.start, step.end, False
        for step in trace.steps:
            if request := step.request:
                identity = request.emitter, request.response_id, *request.usage[:2]
                is_sent = not (request.is_replayed or request.is_lookup)
                yield trace.trace_id, may_be_copy, *identity, step.start, step.end, is_sent


@table("call_keys", True, **dict(zip(CALL_KEYS.names, CALL_KEYS.types, strict=True)))
def _call_keys(run: Run) -> Iterator[Row]:
    return call_keys(run.traces)

"""Computes the facts of many runs at once, for a store or a cluster.

A run whose analysis raises or hangs is quarantined: it gets no figures, and counts as lost spans.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator

import pyarrow as pa

from hoptrace_analysis import facts
from hoptrace_analysis.attribution import pipeline
from hoptrace_analysis.attribution.grouping import group_into_runs, join_keys, linked_trace_ids
from hoptrace_analysis.attribution.settings import Settings
from hoptrace_analysis.dialects.log_records import evaluations
from hoptrace_analysis.model import Role, Run, Step, Trace
from hoptrace_analysis.model.span import Span
from hoptrace_analysis.time_limit import time_limit

_MAX_ERROR_CHARS = 200


def read_traces(spans: Iterable[Span]) -> list[Trace]:
    """Read each trace separately, so that one that raises does not affect the others."""
    by_trace: dict[str, list[Span]] = defaultdict(list)
    for span in spans:
        by_trace[span.trace_id].append(span)
    return list(map(read_trace, by_trace.values()))


def read_trace(spans: list[Span]) -> Trace:
    """Read one trace's spans. If that raises, the trace has the cause as its `analysis_error`."""
    try:
        with time_limit(len(spans)):
            trace = pipeline.read_trace(spans)
        # Callers read its keys too, so that must not raise either.
        _ = trace.may_be_copy, is_standalone(trace)
    except Exception as error:
        return _unreadable_trace(spans[0].trace_id, spans, _describe(error))
    return trace


def is_standalone(trace: Trace) -> bool:
    """Whether the trace refers to no other trace. It may yet share a model call with one."""
    return not (join_keys(trace) or linked_trace_ids(trace))


def compute_facts(
    traces: list[Trace], only_for_reference: Container[str], settings: Settings
) -> dict[str, pa.Table]:
    """Attribute the traces together or, if that raises, run by run to isolate the bad one."""
    if not any(trace.analysis_error for trace in traces):
        try:
            return _facts(traces, only_for_reference, settings)
        except Exception:
            traces = _reread(traces)
    by_id = {trace.trace_id: trace for trace in traces}
    parts = [facts.tabulate([])]
    parts += (
        _facts_of_one_run(run, by_id, settings)
        for run in _group_or_separate(traces)
        if run.id not in only_for_reference
    )
    return {name: pa.concat_tables(part[name] for part in parts) for name in parts[0]}


def _facts(
    traces: list[Trace], only_for_reference: Container[str], settings: Settings
) -> dict[str, pa.Table]:
    with time_limit(sum(len(trace.steps) for trace in traces)):
        return facts.tabulate(pipeline.attribute_runs(traces, only_for_reference, settings))


def _group_or_separate(traces: list[Trace]) -> list[Run]:
    try:
        return group_into_runs(traces)
    except Exception:
        return [Run([trace], trace.steps, []) for trace in traces]


def _facts_of_one_run(run: Run, by_id: dict[str, Trace], settings: Settings) -> dict[str, pa.Table]:
    analysis_error = next(
        (trace.analysis_error for trace in run.traces if trace.analysis_error), None
    )
    if analysis_error is None:
        linked_ids = {
            trace_id for trace in run.traces for trace_id in linked_trace_ids(trace)
        } - run.trace_ids
        senders = [
            by_id[each] for each in linked_ids if each in by_id and not by_id[each].analysis_error
        ]
        try:
            traces = _reread([*run.traces, *senders])
            return _facts(traces, linked_ids, settings)
        except Exception as error:
            analysis_error = _describe(error)
    try:
        return _quarantine(run.traces, analysis_error)
    except Exception:  # Even its keys are unusable, so other traces will not find it.
        return _quarantine(
            [_unreadable_trace(t.trace_id, _spans(t), analysis_error) for t in run.traces],
            analysis_error,
        )


def _quarantine(traces: list[Trace], analysis_error: str) -> dict[str, pa.Table]:
    steps = [step for trace in traces for step in trace.steps]
    for step in steps:  # Keep only what the index tables need.
        step.role, step.value = Role.SETUP, None
    return facts.tabulate(
        [Run(traces, steps, [], min(step.start for step in steps), analysis_error=analysis_error)]
    )


def _unreadable_trace(trace_id: str, spans: Iterable[Span], analysis_error: str) -> Trace:
    steps = [Step(span, span.start_ns, span.end_ns, Role.SETUP) for span in spans]
    steps.sort(key=lambda step: (step.start, step.ref))
    return Trace(trace_id, steps, steps, [], analysis_error)


def _reread(traces: list[Trace]) -> list[Trace]:
    """Attribution modifies the steps, so a second attempt needs new ones."""
    return read_traces(span for trace in traces for span in _spans(trace))


def _spans(trace: Trace) -> Iterator[Span]:
    synthetic_ids = {each.span_id for step in trace.steps for each in evaluations(step.span)}
    return (step.span for step in trace.steps if step.span.span_id not in synthetic_ids)


def _describe(error: Exception) -> str:
    cause = "the analysis did not finish in time" if type(error) is TimeoutError else error
    return f"{type(error).__name__}: {cause}"[:_MAX_ERROR_CHARS]

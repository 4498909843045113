"""Attribution of many runs at once, as a store or a cluster needs it.

A run that breaks the analysis is set aside: it gets no books, and counts among the losses.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator

import pyarrow as pa

from hoptrace_analysis import facts
from hoptrace_analysis.attribution import pipeline
from hoptrace_analysis.attribution.grouping import group_into_runs, join_keys, linked_trace_ids
from hoptrace_analysis.dialects.log_records import evaluations
from hoptrace_analysis.model import Role, Run, Step, Trace
from hoptrace_analysis.model.span import Span
from hoptrace_analysis.pricing.custom_prices import CustomPrices

_MAX_FAULT = 200


def read_traces(spans: Iterable[Span]) -> list[Trace]:
    by_trace: dict[str, list[Span]] = defaultdict(list)
    for span in spans:
        by_trace[span.trace_id].append(span)
    traces = []
    for trace_id, own in by_trace.items():
        try:
            [trace] = pipeline.read_traces(own)
            is_standalone(trace)  # Callers read its keys too.
        except Exception as error:
            trace = _unread(trace_id, own, _fault(error))
        traces.append(trace)
    return traces


def is_standalone(trace: Trace) -> bool:
    """Whether it points to no other trace. Another may still point to it."""
    return not (trace.is_lone_call or join_keys(trace) or linked_trace_ids(trace))


def compute_facts(
    traces: list[Trace], only_for_reference: Container[str], prices: CustomPrices
) -> dict[str, pa.Table]:
    if not any(trace.analysis_error for trace in traces):
        try:
            return facts.tabulate(pipeline.attribute_runs(traces, only_for_reference, prices))
        except Exception:
            traces = _afresh(traces)
    by_id = {trace.trace_id: trace for trace in traces}
    parts = [facts.tabulate([])]
    parts += (
        _alone(run, by_id, prices) for run in _runs(traces) if run.id not in only_for_reference
    )
    return {name: pa.concat_tables(part[name] for part in parts) for name in parts[0]}


def _runs(traces: list[Trace]) -> list[Run]:
    try:
        return group_into_runs(traces)
    except Exception:
        return [Run([trace], trace.steps, []) for trace in traces]


def _alone(run: Run, by_id: dict[str, Trace], prices: CustomPrices) -> dict[str, pa.Table]:
    fault = next((trace.analysis_error for trace in run.traces if trace.analysis_error), None)
    if fault is None:
        wanted = {
            trace_id for trace in run.traces for trace_id in linked_trace_ids(trace)
        } - run.trace_ids
        senders = [
            by_id[each] for each in wanted if each in by_id and not by_id[each].analysis_error
        ]
        try:
            together = _afresh([*run.traces, *senders])
            return facts.tabulate(pipeline.attribute_runs(together, wanted, prices))
        except Exception as error:
            fault = _fault(error)
    try:
        return _set_aside(run.traces, fault)
    except Exception:  # Even its keys are unusable, so other traces will not find it.
        return _set_aside([_unread(t.trace_id, _spans(t), fault) for t in run.traces], fault)


def _set_aside(traces: list[Trace], fault: str) -> dict[str, pa.Table]:
    steps = [step for trace in traces for step in trace.steps]
    for step in steps:  # Of what it says, only its keys are kept.
        step.role, step.value = Role.SETUP, None
    return facts.tabulate(
        [Run(traces, steps, [], min(step.start for step in steps), analysis_error=fault)]
    )


def _unread(trace_id: str, spans: Iterable[Span], fault: str) -> Trace:
    steps = [Step(span, span.start_ns, span.end_ns, Role.SETUP) for span in spans]
    steps.sort(key=lambda step: (step.start, step.ref))
    return Trace(trace_id, steps, steps, [], fault)


def _afresh(traces: list[Trace]) -> list[Trace]:
    """Attribution writes on the steps, so a second attempt needs new ones."""
    return read_traces(span for trace in traces for span in _spans(trace))


def _spans(trace: Trace) -> Iterator[Span]:
    made_up = {each.span_id for step in trace.steps for each in evaluations(step.span)}
    return (step.span for step in trace.steps if step.span.span_id not in made_up)


def _fault(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"[:_MAX_FAULT]

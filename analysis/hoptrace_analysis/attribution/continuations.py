"""Finds the traces that continue another without a link, such as one for a task's notification."""

from collections import defaultdict

from hoptrace_analysis.model import Role, Step, Trace


def shared_keys(trace: Trace) -> set[str]:
    """Keys that the trace shares with those that it may continue, or that may continue it."""
    if not trace.sourced:
        return set()
    return {key for step in trace.sourced for key in step.offers}.union(_followed_keys(trace))


def find_continued(traces: list[Trace]) -> dict[str, str]:
    """For each trace that continues another, that trace's id."""
    offers: dict[str, list[Step]] = defaultdict(list)
    for trace in traces:
        for step in trace.sourced:
            for key in step.offers if step.children or not step.is_idle else ():
                offers[key].append(step)
    continued = {}
    for trace in traces if offers else ():
        earlier = [
            step
            for key in _followed_keys(trace)
            for step in offers.get(key, ())
            if step.start < trace.sourced[0].start and step.span.trace_id != trace.trace_id
        ]
        if earlier:
            latest = max(earlier, key=lambda step: (step.start, step.ref))
            continued[trace.trace_id] = latest.span.trace_id
    return continued


def _followed_keys(trace: Trace) -> tuple[str, ...]:
    """What the trace's first turn follows, or else what all of its model calls do."""
    if trace.sourced and trace.sourced[0].role is Role.AGENT and trace.sourced[0].follows:
        return trace.sourced[0].follows
    calls = [step for step in trace.sourced if step.request]
    return calls[0].follows if calls and all(call.follows for call in calls) else ()

"""Finds a run's user, session and tags: its own, or else those of the traces that it began in."""

from collections.abc import Mapping

from hoptrace_analysis.model import Run, Trace


def find_labels(run: Run, traces_by_id: Mapping[str, Trace]) -> None:
    enclosing = (traces_by_id.get(trace_id) for trace_id, _ in run.traces[0].roots[0].enclosing)
    for trace in (*run.traces, *filter(None, enclosing)):
        for step in trace.steps:
            run.session, run.user = run.session or step.session, run.user or step.user
            if step.tags:
                run.tags = step.tags | run.tags

"""Finds a run's user, session, environment and tags: its own, or those of where it began."""

from collections.abc import Mapping

from hoptrace_analysis.dialects.run_labels import of_process
from hoptrace_analysis.model import Run, Trace


def find_labels(run: Run, traces_by_id: Mapping[str, Trace]) -> None:
    root = run.traces[0].roots[0]
    enclosing = (traces_by_id.get(trace_id) for trace_id, _ in root.enclosing)
    conversation = None
    for trace in (*run.traces, *filter(None, enclosing)):
        for step in trace.steps:
            run.session, run.user = run.session or step.session, run.user or step.user
            run.environment = run.environment or step.environment
            conversation = conversation or step.conversation
            if step.tags:
                run.tags = step.tags | run.tags
    run.session = run.session or conversation or of_process(root.span, "session")
    run.user = run.user or of_process(root.span, "user")
    run.environment = run.tags.get("environment") or run.environment or _deployed_in(run)


def _deployed_in(run: Run) -> str | None:
    """The environment of the first process that names one. A gateway in front of it may not."""
    previous = None
    for step in run.steps:
        if step.span.resource != previous:
            if environment := of_process(step.span, "environment"):
                return environment
            previous = step.span.resource
    return None

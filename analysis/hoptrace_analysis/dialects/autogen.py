"""AutoGen's runtime, which starts a trace for each thing that it publishes."""

from hoptrace_analysis.model import Role, Step
from hoptrace_analysis.spans import Span


def read(span: Span, step: Step) -> None:
    if span.scope.startswith("autogen ") and "messaging.operation" in span.attributes:
        step.role = Role.RUNTIME
        step.label = None

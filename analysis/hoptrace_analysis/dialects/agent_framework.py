"""Microsoft Agent Framework's workflow runtime."""

from collections.abc import Collection

from hoptrace_analysis.model import Role, Step
from hoptrace_analysis.model.span import Span

_RUNTIME_SPANS = ("executor.process", "edge_group.process", "message.send")


def applies_to(scope: str, keys: Collection[str]) -> bool:
    return scope in ("agent_framework", "")


def read(span: Span, step: Step) -> None:
    if span.name == "workflow.build":
        step.role = Role.SETUP
    elif span.name == "workflow.run":
        step.label = span.attributes.get("workflow.name") and str(span.attributes["workflow.name"])
    elif span.name.startswith(_RUNTIME_SPANS):
        step.role = Role.RUNTIME

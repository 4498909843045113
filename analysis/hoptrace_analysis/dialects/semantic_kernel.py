"""Semantic Kernel. Its orchestrations run on a runtime like AutoGen's."""

from collections.abc import Collection

from hoptrace_analysis.model import Role, Step
from hoptrace_analysis.model.span import Span

_TRANSFER = "Handoff-transfer_to_"


def applies_to(scope: str, keys: Collection[str]) -> bool:
    return scope.startswith(("semantic_kernel.", "agent_runtime ", "Microsoft.SemanticKernel"))


def read(span: Span, step: Step) -> None:
    if span.name.startswith("agent_runtime "):
        step.role, step.label = Role.RUNTIME, None
    elif step.request:
        step.request.is_cache_unknown = step.request.usage.cache_read is None
    elif step.role is Role.TOOL and step.label and step.label.startswith(_TRANSFER):
        step.transfers_to = (step.label.removeprefix(_TRANSFER),)

"""Monocle, which names things as numbered entities and keeps usage in an event."""

from collections.abc import Collection

from hoptrace_analysis.dialects import usage
from hoptrace_analysis.model import Role, Step
from hoptrace_analysis.model.attributes import text
from hoptrace_analysis.model.span import Span


def applies_to(scope: str, keys: Collection[str]) -> bool:
    return "monocle_apptrace.version" in keys


def read(span: Span, step: Step) -> None:
    attributes = span.attributes
    kind, name = text(attributes, "span.type") or "", text(attributes, "entity.1.name")
    step.has_own_tracer = True
    if kind == "workflow":
        step.label = name
    elif kind == "agentic.invocation" and name:
        step.role, step.agent = Role.AGENT, name
    elif kind == "agentic.tool.invocation":
        step.role, step.label = Role.TOOL, name or span.name
    elif kind in ("inference", "inference.framework"):
        step.role = Role.MODEL
        step.request = request = usage.read_call(span)
        request.provider = (text(attributes, "entity.1.type") or "").removeprefix(
            "inference."
        ) or None
        request.request_model = text(attributes, "entity.2.name")
        request.is_cache_unknown = request.usage.cache_read is None

"""Monocle, which names things as numbered entities and keeps usage in an event."""

from collections.abc import Collection

from hoptrace_analysis.model import ModelRequest, Role, Step, Usage
from hoptrace_analysis.model.attributes import count, text
from hoptrace_analysis.model.span import Span


def applies_to(scope: str, keys: Collection[str]) -> bool:
    return "monocle_apptrace.version" in keys


def read(span: Span, step: Step) -> None:
    attributes = span.attributes
    kind, name = text(attributes, "span.type") or "", text(attributes, "entity.1.name")
    if kind == "workflow":
        step.label = name
    elif kind == "agentic.invocation" and name:
        step.role, step.agent = Role.AGENT, name
    elif kind == "agentic.tool.invocation":
        step.role, step.label = Role.TOOL, name or span.name
    elif kind in ("inference", "inference.framework"):
        counts = {
            k: v for e in span.events if e["name"] == "metadata" for k, v in e["attributes"].items()
        }
        step.role = Role.MODEL
        step.request = ModelRequest(
            Usage(count(counts, "prompt_tokens"), count(counts, "completion_tokens")),
            provider=(text(attributes, "entity.1.type") or "").removeprefix("inference.") or None,
            request_model=text(attributes, "entity.2.name"),
            emitter="monocle",
            is_cache_unknown=True,
        )

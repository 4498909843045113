"""OpenInference's conventions."""

import hashlib
from collections.abc import Collection

from hoptrace._protocol import semconv
from hoptrace_analysis.dialects import log_records, run_labels
from hoptrace_analysis.model import Role, Step
from hoptrace_analysis.model.attributes import byte_size, text
from hoptrace_analysis.model.span import LOG_SCOPE, Span

KIND = semconv.OPENINFERENCE_KIND
_FEEDBACK_PREFIXES = tuple(
    f"{subject}{word}s.{{}}.{word}."
    for subject in ("", "trace.")
    for word in ("annotation", "evaluation")
)
FEEDBACK_KEYS = frozenset(prefix.format(0) + "name" for prefix in _FEEDBACK_PREFIXES)
_FEEDBACK_FIELDS = {
    "name": semconv.SCORE_NAME,
    "score": semconv.SCORE_VALUE,
    "label": log_records.SCORE_LABEL,
    "explanation": semconv.SCORE_EXPLANATION,
}


def applies_to(scope: str, keys: Collection[str]) -> bool:
    return KIND in keys


def read(span: Span, step: Step) -> None:
    attributes = span.attributes
    kind = attributes[KIND]
    if kind in ("LLM", "EMBEDDING"):
        step.role = Role.MODEL
    elif kind == "TOOL":
        step.role = Role.TOOL
        step.label = text(attributes, "tool.name") or span.name
    elif kind == "AGENT":
        step.role = Role.AGENT
        agent_name = text(attributes, "agent.name", "graph.node.id")
        step.agent = agent_name or step.agent or span.name.removesuffix(".run") or "agent"
        if not agent_name and step.agent.lower() in ("agent workflow", "langgraph"):
            step.role, step.label, step.agent = Role.OTHER, span.name, None
    step.input_size = byte_size(attributes, "input.value")
    step.tags = run_labels.listed_tags(attributes.get("tag.tags"))


def feedback(span: Span) -> list[Span]:
    """Turn annotations and evaluations into log records. A trace's have no parent."""
    records = []
    at_ns = span.end_ns or span.start_ns
    for pattern in _FEEDBACK_PREFIXES:
        parent_id = None if pattern.startswith("trace.") else span.span_id
        index = 0
        while f"{(prefix := pattern.format(index))}name" in span.attributes:
            span_id = hashlib.sha256(f"{span.span_id} {prefix}".encode()).hexdigest()[:16]
            record = Span(span.trace_id, span_id, parent_id, log_records.EVALUATION, at_ns, at_ns)
            record.scope = LOG_SCOPE
            record.attributes = {
                name: span.attributes[prefix + field]
                for field, name in _FEEDBACK_FIELDS.items()
                if prefix + field in span.attributes
            }
            records.append(record)
            index += 1
    return records

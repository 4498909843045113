"""The Langfuse SDK, and the traces that are imported from Langfuse."""

from collections.abc import Collection

from hoptrace._pricing.counts import ALL_PARTS
from hoptrace_analysis.dialects import run_labels, usage
from hoptrace_analysis.model import Role, Step
from hoptrace_analysis.model.attributes import byte_size, count, parse_object
from hoptrace_analysis.model.span import Span

_KIND = "langfuse.observation.type"
_USAGE = "langfuse.observation.usage_details"
_TAGS = "langfuse.trace.tags"
_CONVENTIONS = ("gen_ai.usage.input_tokens", "llm.token_count.prompt")


def applies_to(scope: str, keys: Collection[str]) -> bool:
    return _KIND in keys or _USAGE in keys or _TAGS in keys


def read(span: Span, step: Step) -> None:
    attributes = span.attributes
    step.tags = run_labels.listed_tags(attributes.get(_TAGS)) or step.tags
    kind = attributes.get(_KIND)
    if kind is None and _USAGE not in attributes:
        return
    if kind == "agent":
        step.role, step.agent = Role.AGENT, span.name or "agent"
        step.input_size = byte_size(attributes, "langfuse.observation.input")
    elif kind == "tool":
        step.role, step.label = Role.TOOL, span.name
    elif kind in ("generation", "embedding") or step.role is Role.MODEL:
        step.role, step.request = Role.MODEL, usage.read_call(span, _excluded(span))
        step.has_estimated_counts = "langfuse.observation.estimate" in attributes
    elif _USAGE in attributes:
        step.counts = usage.read_call(span, _excluded(span))


def _excluded(span: Span) -> tuple[str, ...]:
    """None of Langfuse's flat counts includes another, unless they are OpenAI's usage object."""
    details = parse_object(span.attributes.get(_USAGE))
    input_tokens = count(details, "input", "input_tokens") or 0
    output_tokens = count(details, "output", "output_tokens") or 0
    is_inclusive = (
        any(key in span.attributes for key in _CONVENTIONS)
        or any(key == "prompt_tokens" or key.endswith("_details") for key in details)
        or count(details, "total", "total_tokens") == input_tokens + output_tokens
    )
    return () if is_inclusive else ALL_PARTS

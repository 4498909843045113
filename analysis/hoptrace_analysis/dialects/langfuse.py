"""The Langfuse SDK."""

from collections.abc import Collection
from typing import Any

from hoptrace_analysis.model import ModelRequest, Role, Step, Usage
from hoptrace_analysis.model.attributes import byte_size, cost_usd, count, parse_object, text
from hoptrace_analysis.model.span import Span

_PREFIX = "langfuse.observation."
_READ = ("cache_read_input_tokens", "input_cached_tokens", "input_cache_read", "cached_tokens")
_WRITTEN = ("cache_creation_input_tokens", "input_cache_creation", "cache_write_input_tokens")
_REASONING = ("output_reasoning_tokens", "output_reasoning", "reasoning_tokens")


def concerns(scope: str, keys: Collection[str]) -> bool:
    return f"{_PREFIX}type" in keys


def read(span: Span, step: Step) -> None:
    attributes = span.attributes
    kind = attributes.get("langfuse.observation.type")
    if kind == "agent":
        step.role, step.agent = Role.AGENT, span.name or "agent"
        step.input_size = byte_size(attributes, f"{_PREFIX}input")
    elif kind == "tool":
        step.role, step.label = Role.TOOL, span.name
    elif kind in ("generation", "embedding") and not (
        step.request and step.request.usage.is_reported
    ):
        usage = _usage(parse_object(attributes.get(f"{_PREFIX}usage_details")))
        if kind == "embedding" and usage.input is not None:
            usage = usage._replace(output=usage.output or 0)
        step.role = Role.MODEL
        step.request = ModelRequest(
            usage,
            response_model=text(attributes, f"{_PREFIX}model.name"),
            emitter=span.scope or "langfuse",
            reported_cost_usd=cost_usd(
                parse_object(attributes.get(f"{_PREFIX}cost_details")), "total"
            ),
        )


def _usage(details: dict[str, Any]) -> Usage:
    """OpenAI's own object, or else Langfuse's flat counts, of which none includes another."""
    given = count(details, "input", "input_tokens", "prompt_tokens")
    made = count(details, "output", "output_tokens", "completion_tokens")
    inputs = parse_object(
        details.get("prompt_tokens_details") or details.get("input_tokens_details")
    )
    outputs = parse_object(
        details.get("completion_tokens_details") or details.get("output_tokens_details")
    )
    read, written = count(details, *_READ), count(details, *_WRITTEN)
    reasoning = count(details, *_REASONING)
    total = count(details, "total", "total_tokens")
    is_inclusive = "prompt_tokens" in details or total == (given or 0) + (made or 0)
    if not is_inclusive:
        given = given if given is None else given + (read or 0) + (written or 0)
        made = made if made is None else made + (reasoning or 0)
    return Usage(
        given,
        made,
        cache_read=count(inputs, "cached_tokens") or read,
        cache_write=count(inputs, "cache_write_tokens") or written,
        reasoning=count(outputs, "reasoning_tokens") or reasoning,
    )

"""The Langfuse SDK."""

from collections.abc import Collection
from typing import Any

from hoptrace_analysis.model import ModelRequest, Role, Step, Usage
from hoptrace_analysis.model.attributes import byte_size, cost_usd, count, parse_object, text
from hoptrace_analysis.model.span import Span

_PREFIX = "langfuse.observation."
_CACHE_READ = (
    "cache_read_input_tokens",
    "input_cached_tokens",
    "input_cache_read",
    "cached_tokens",
)
_CACHE_WRITE = ("cache_creation_input_tokens", "input_cache_creation", "cache_write_input_tokens")
_REASONING = ("output_reasoning_tokens", "output_reasoning", "reasoning_tokens")


def applies_to(scope: str, keys: Collection[str]) -> bool:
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
    """Read OpenAI's usage object, or Langfuse's flat counts, none of which includes another."""
    input_tokens = count(details, "input", "input_tokens", "prompt_tokens")
    output_tokens = count(details, "output", "output_tokens", "completion_tokens")
    input_details = parse_object(
        details.get("prompt_tokens_details") or details.get("input_tokens_details")
    )
    output_details = parse_object(
        details.get("completion_tokens_details") or details.get("output_tokens_details")
    )
    cache_read, cache_write = count(details, *_CACHE_READ), count(details, *_CACHE_WRITE)
    reasoning = count(details, *_REASONING)
    total = count(details, "total", "total_tokens")
    is_inclusive = "prompt_tokens" in details or total == (input_tokens or 0) + (output_tokens or 0)
    if not is_inclusive:
        input_tokens = (
            input_tokens
            if input_tokens is None
            else input_tokens + (cache_read or 0) + (cache_write or 0)
        )
        output_tokens = output_tokens if output_tokens is None else output_tokens + (reasoning or 0)
    return Usage(
        input_tokens,
        output_tokens,
        cache_read=count(input_details, "cached_tokens") or cache_read,
        cache_write=count(input_details, "cache_write_tokens") or cache_write,
        reasoning=count(output_details, "reasoning_tokens") or reasoning,
    )

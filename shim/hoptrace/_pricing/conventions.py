"""Reads a model call from a span's attributes, in the two conventions that the shim's spans use.

The spending cap reads spans as they end, and the analysis reads stored ones. Both use this module.
"""

from collections.abc import Mapping
from typing import Any

from hoptrace._pricing.usage import ModelRequest, Usage
from hoptrace._protocol import semconv
from hoptrace._protocol.attribute_values import cost_usd, count, text

INPUT_TOKENS = (semconv.INPUT_TOKENS, "gen_ai.usage.prompt_tokens")
_OUTPUT = (semconv.OUTPUT_TOKENS, "gen_ai.usage.completion_tokens")
_CACHE_READ = (
    semconv.CACHE_READ_TOKENS,
    "gen_ai.usage.cache_read_input_tokens",
    "gen_ai.usage.details.cache_read_input_tokens",
    "gen_ai.usage.details.cache_read_tokens",
)
_CACHE_WRITE = (
    semconv.CACHE_WRITE_TOKENS,
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
    "gen_ai.usage.cache_write_input_tokens",
    "gen_ai.usage.details.cache_creation_input_tokens",
    "gen_ai.usage.details.cache_write_tokens",
)
_CACHE_WRITE_1H = (
    semconv.CACHE_WRITE_1H_TOKENS,
    "anthropic.usage.cache_creation.ephemeral_1h_input_tokens",
)
_REASONING = (semconv.REASONING_TOKENS, "gen_ai.usage.details.reasoning_tokens")
_TOTAL = ("gen_ai.usage.total_tokens", "llm.usage.total_tokens")
_COST = ("gen_ai.usage.cost", "operation.cost", "gen_ai.usage.cost.total", "gen_ai.cost.total_cost")
_SERVICE_TIER = ("openai.response.service_tier", "gen_ai.openai.response.service_tier")
_STOP_REASONS = ("anthropic.message.stop_reason", "llm.finish_reason", semconv.FINISH_REASONS)
_PLACEHOLDER_TOKENS = 10


def read_genai(attributes: Mapping[str, Any], scope: str) -> ModelRequest:
    """Read OpenTelemetry's GenAI attributes, under both their current and their earlier names."""
    usage = Usage(
        count(attributes, *INPUT_TOKENS),
        count(attributes, *_OUTPUT),
        count(attributes, *_CACHE_READ),
        count(attributes, *_CACHE_WRITE),
        count(attributes, *_CACHE_WRITE_1H),
        count(attributes, *_REASONING),
    )
    if attributes.get(semconv.OPERATION) == "embeddings":
        usage = _of_embedding(usage)
    return ModelRequest(
        usage.normalized(count(attributes, *_TOTAL)),
        provider=text(attributes, semconv.PROVIDER, "gen_ai.system"),
        request_model=text(attributes, semconv.REQUEST_MODEL),
        response_model=text(attributes, semconv.RESPONSE_MODEL),
        response_id=text(attributes, semconv.RESPONSE_ID),
        service_tier=text(attributes, *_SERVICE_TIER),
        reported_cost_usd=cost_usd(attributes, *_COST),
        emitter=scope,
    )


def read_openinference(attributes: Mapping[str, Any], scope: str) -> ModelRequest:
    usage = Usage(
        count(attributes, "llm.token_count.prompt"),
        count(attributes, "llm.token_count.completion"),
        cache_read=count(attributes, "llm.token_count.prompt_details.cache_read"),
        cache_write=count(attributes, "llm.token_count.prompt_details.cache_write"),
        reasoning=count(attributes, "llm.token_count.completion_details.reasoning"),
    )
    if attributes.get(semconv.OPENINFERENCE_KIND) == "EMBEDDING":
        usage = _of_embedding(usage)
    return ModelRequest(
        usage.normalized(count(attributes, "llm.token_count.total")),
        provider=text(attributes, "llm.provider", "llm.system"),
        response_model=text(attributes, "llm.model_name", "embedding.model_name"),
        response_id=text(attributes, semconv.RESPONSE_ID),
        reported_cost_usd=cost_usd(attributes, "llm.cost.total"),
        emitter=f"{scope} (OpenInference)",
    )


def without_placeholder_output(usage: Usage, attributes: Mapping[str, Any], is_ok: bool) -> Usage:
    """Treat the output count of an abandoned Anthropic stream as unknown.

    A stream starts by reporting a token or so of output, and only gives the real count at its end.
    """
    has_ended = is_ok or any(attributes.get(key) for key in _STOP_REASONS)
    if has_ended or usage.output is None or usage.output >= _PLACEHOLDER_TOKENS:
        return usage
    return usage._replace(output=None)


def _of_embedding(usage: Usage) -> Usage:
    return usage._replace(output=0) if usage.output is None and usage.input is not None else usage

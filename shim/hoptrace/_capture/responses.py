"""Reads the responses of model providers, and normalises their token counts.

In the result, input includes cache reads and writes, and output includes reasoning. Each constant
lists the dotted paths at which providers put one value, in order of preference.
"""

from collections.abc import Mapping
from typing import Any

from hoptrace._protocol import semconv

_USAGE = ("usage", "usage_metadata", "usageMetadata")
_INPUT = ("input_tokens", "prompt_tokens", "inputTokens", "prompt_token_count", "promptTokenCount")
_OUTPUT = ("output_tokens", "completion_tokens", "outputTokens")
_GEMINI_OUTPUT = ("candidates_token_count", "candidatesTokenCount")
# Anthropic and Bedrock leave these out of their input count.
_CACHE_READ_EXCLUDED = ("cache_read_input_tokens", "cacheReadInputTokens")
_CACHE_WRITE_EXCLUDED = ("cache_creation_input_tokens", "cacheWriteInputTokens")
_CACHE_READ_INCLUDED = (
    "prompt_tokens_details.cached_tokens",
    "input_tokens_details.cached_tokens",
    "input_token_details.cache_read",
    "cached_content_token_count",
    "cachedContentTokenCount",
    "prompt_cache_hit_tokens",
    "cache_read_tokens",
)
_CACHE_WRITE_INCLUDED = (
    "prompt_tokens_details.cache_write_tokens",
    "input_tokens_details.cache_write_tokens",
    "input_token_details.cache_creation",
    "cache_write_tokens",
)
# Gemini leaves this out of its output count.
_REASONING_EXCLUDED = ("thoughts_token_count", "thoughtsTokenCount")
_REASONING_INCLUDED = (
    "completion_tokens_details.reasoning_tokens",
    "output_tokens_details.reasoning_tokens",
    "output_token_details.reasoning",
)
_MODEL = ("model", "model_version", "modelVersion", "response_metadata.model_name")
_ID = ("response_metadata.id", "id", "response_id", "responseId")
_FINISH_REASON = (
    "choices.0.finish_reason",
    "stop_reason",
    "stopReason",
    "incomplete_details.reason",
    "candidates.0.finish_reason",
    "candidates.0.finishReason",
    "done_reason",
    "response_metadata.finish_reason",
)
_CONTENT = (
    "choices.0.message.content",
    "choices.0.message.tool_calls",
    "content",
    "output",
    "candidates.0.content",
    "message.content",
)


def read_attributes(response: object) -> dict[str, Any]:
    """Return span attributes for the response's usage, model, id and finish reason."""
    attributes: dict[str, Any] = _read_usage(_first_value(response, _USAGE) or response)
    for name, paths in ((semconv.RESPONSE_MODEL, _MODEL), (semconv.RESPONSE_ID, _ID)):
        if isinstance(text := _first_value(response, paths), str):
            attributes[name] = text
    if reason := _first_value(response, _FINISH_REASON):
        attributes[semconv.FINISH_REASONS] = [str(getattr(reason, "value", reason))]
    return attributes


def read_output(response: object) -> object:
    return _first_value(response, _CONTENT)


def _read_usage(usage: object) -> dict[str, int]:
    def count(*paths: str) -> int | None:
        value = _first_value(usage, paths)
        return value if isinstance(value, int) else None

    input_tokens = count(*_INPUT, "prompt_eval_count")
    output_tokens = count(*_OUTPUT, *_GEMINI_OUTPUT, "eval_count")
    cache_read, cache_write = count(*_CACHE_READ_EXCLUDED), count(*_CACHE_WRITE_EXCLUDED)
    reasoning = count(*_REASONING_EXCLUDED)
    # LiteLLM has Anthropic's names beside a `prompt_tokens` that already includes them.
    if input_tokens is not None and count("prompt_tokens") is None:
        input_tokens += (cache_read or 0) + (cache_write or 0)
    if reasoning:
        output_tokens = (output_tokens or 0) + reasoning
    if output_tokens is None and input_tokens is not None and input_tokens == count("total_tokens"):
        output_tokens = 0  # An embedding has no output tokens.
    counts = {
        semconv.INPUT_TOKENS: input_tokens,
        semconv.OUTPUT_TOKENS: output_tokens,
        semconv.CACHE_READ_TOKENS: cache_read or count(*_CACHE_READ_INCLUDED),
        semconv.CACHE_WRITE_TOKENS: cache_write or count(*_CACHE_WRITE_INCLUDED),
        semconv.CACHE_WRITE_1H_TOKENS: count("cache_creation.ephemeral_1h_input_tokens") or None,
        semconv.REASONING_TOKENS: reasoning or count(*_REASONING_INCLUDED),
    }
    return {name: value for name, value in counts.items() if value is not None}


def _first_value(source: object, paths: tuple[str, ...]) -> Any:
    """Return the value at the first of the paths that exists in an object or a mapping."""
    for path in paths:
        value: Any = source
        for part in path.split("."):
            if isinstance(value, Mapping):
                value = value.get(part)
            elif part == "0":
                value = value[0] if isinstance(value, list | tuple) and value else None
            else:
                value = getattr(value, part, None)
        if value is not None:
            return value
    return None

"""Reads providers' responses, and makes their token counts mean the same thing."""

from collections.abc import Mapping
from typing import Any

from hoptrace._protocol import semconv

_USAGE = ("usage", "usage_metadata", "usageMetadata")
_INPUT = ("input_tokens", "prompt_tokens", "inputTokens", "prompt_token_count", "promptTokenCount")
_OUTPUT = ("output_tokens", "completion_tokens", "outputTokens")
_GEMINI_OUTPUT = ("candidates_token_count", "candidatesTokenCount")
# Anthropic and Bedrock leave these out of their input count.
_READ_APART = ("cache_read_input_tokens", "cacheReadInputTokens")
_WRITTEN_APART = ("cache_creation_input_tokens", "cacheWriteInputTokens")
_READ_WITHIN = (
    "prompt_tokens_details.cached_tokens",
    "input_tokens_details.cached_tokens",
    "input_token_details.cache_read",
    "cached_content_token_count",
    "cachedContentTokenCount",
    "prompt_cache_hit_tokens",
    "cache_read_tokens",
)
_WRITTEN_WITHIN = (
    "prompt_tokens_details.cache_write_tokens",
    "input_tokens_details.cache_write_tokens",
    "input_token_details.cache_creation",
    "cache_write_tokens",
)
# Gemini leaves this out of its output count.
_REASONING_APART = ("thoughts_token_count", "thoughtsTokenCount")
_REASONING_WITHIN = (
    "completion_tokens_details.reasoning_tokens",
    "output_tokens_details.reasoning_tokens",
    "output_token_details.reasoning",
)
_MODEL = ("model", "model_version", "modelVersion", "response_metadata.model_name")
_ID = ("response_metadata.id", "id", "response_id", "responseId")
_FINISH = (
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


def attributes(response: object) -> dict[str, Any]:
    found: dict[str, Any] = _usage(_first(response, _USAGE) or response)
    for name, paths in ((semconv.RESPONSE_MODEL, _MODEL), (semconv.RESPONSE_ID, _ID)):
        if isinstance(text := _first(response, paths), str):
            found[name] = text
    if reason := _first(response, _FINISH):
        found[semconv.FINISH_REASONS] = [str(getattr(reason, "value", reason))]
    return found


def output(response: object) -> object:
    return _first(response, _CONTENT)


def _usage(usage: object) -> dict[str, int]:
    def count(*paths: str) -> int | None:
        value = _first(usage, paths)
        return value if isinstance(value, int) else None

    given, made = (
        count(*_INPUT, "prompt_eval_count"),
        count(*_OUTPUT, *_GEMINI_OUTPUT, "eval_count"),
    )
    read, written, thought = count(*_READ_APART), count(*_WRITTEN_APART), count(*_REASONING_APART)
    # LiteLLM has Anthropic's names beside a `prompt_tokens` that already includes them.
    if given is not None and count("prompt_tokens") is None:
        given += (read or 0) + (written or 0)
    if thought:
        made = (made or 0) + thought
    if made is None and given is not None and given == count("total_tokens"):
        made = 0  # Embeddings.
    counts = {
        semconv.INPUT_TOKENS: given,
        semconv.OUTPUT_TOKENS: made,
        semconv.CACHE_READ_TOKENS: read or count(*_READ_WITHIN),
        semconv.CACHE_WRITE_TOKENS: written or count(*_WRITTEN_WITHIN),
        semconv.CACHE_WRITE_1H_TOKENS: count("cache_creation.ephemeral_1h_input_tokens") or None,
        semconv.REASONING_TOKENS: thought or count(*_REASONING_WITHIN),
    }
    return {name: value for name, value in counts.items() if value is not None}


def _first(thing: object, paths: tuple[str, ...]) -> Any:
    for path in paths:
        value: Any = thing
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

"""Turns a provider's response into the attributes of a span.

Each constant lists the dotted paths at which providers put one value, in order of preference.
"""

import json
from collections.abc import Mapping
from typing import Any

from hoptrace._pricing.responses import read_summary
from hoptrace._pricing.summaries import summarise, summarise_counts
from hoptrace._protocol import semconv

_COUNT_NAMES = (
    *(semconv.INPUT_TOKENS, semconv.OUTPUT_TOKENS, semconv.CACHE_READ_TOKENS),
    *(semconv.CACHE_WRITE_TOKENS, semconv.CACHE_WRITE_1H_TOKENS, semconv.REASONING_TOKENS),
)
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
    """Return the response's summary, and its main figures under OpenTelemetry's names."""
    summary = summarise(response)
    summary |= {} if "usage" in summary else summarise_counts(response)
    request = read_summary(summary, semconv.RESPONSE_SUMMARY)
    values = {
        **dict(zip(_COUNT_NAMES, request.usage, strict=True)),
        semconv.RESPONSE_MODEL: request.response_model,
        semconv.RESPONSE_ID: request.response_id,
        semconv.RESPONSE_SUMMARY: json.dumps(summary) if "usage" in summary else None,
    }
    attributes: dict[str, Any] = {
        name: value for name, value in values.items() if value is not None
    }
    if reason := _first_value(response, _FINISH_REASON):
        attributes[semconv.FINISH_REASONS] = [str(getattr(reason, "value", reason))]
    return attributes


def read_output(response: object) -> object:
    return _first_value(response, _CONTENT)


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

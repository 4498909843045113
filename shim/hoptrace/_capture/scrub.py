"""Applies the shim's redaction and content settings to the spans of other instrumentations."""

import json
from collections.abc import Mapping
from typing import Any

from hoptrace import _settings
from hoptrace._capture import known_labels
from hoptrace._capture.mask_prompt import mask_prompt, mask_repeated
from hoptrace._capture.redact import is_secret_name, redact
from hoptrace._capture.serialize import digest_of_bytes, sanitize
from hoptrace._pricing.conventions import layout_of, recorded_response
from hoptrace._protocol import semconv
from hoptrace._protocol.attribute_values import response_id_in
from hoptrace._settings import MASK

# Other instrumentations' payload attributes, and the shim's name for each.
_PAYLOAD_NAMES = {
    "input.value": semconv.INPUT,
    "gen_ai.input.messages": semconv.INPUT,
    "output.value": semconv.OUTPUT,
    "gen_ai.output.messages": semconv.OUTPUT,
}
_PROMPT_KEYS = frozenset(
    (
        "gen_ai.input.messages",
        "ai.prompt.messages",
        "gcp.vertex.agent.llm_request",
        "haystack.agent.step.llm.input",
    )
)
# These hold a prompt only on a model call, which another attribute's value marks.
_CALL_INPUTS = {
    "input.value": (semconv.OPENINFERENCE_KIND, ("LLM",)),
    "langfuse.observation.input": ("langfuse.observation.type", ("generation",)),
    "mlflow.spanInputs": ("mlflow.spanType", ('"CHAT_MODEL"', '"LLM"')),
}
# Each call of a loop repeats these from the call before.
_REPEATED_PREFIXES = ("llm.input_messages.", "gen_ai.prompt.", "gen_ai.system_instructions")


class _Prompt(str):
    """A prompt's scrubbed text, which remembers what the original was like.

    A model client's prompt is scrubbed as it is set, so the exporter never sees the original.
    """

    measures: tuple[int, str]
    is_cut: bool


def _scrub_prompt(text: str) -> _Prompt:
    if isinstance(text, _Prompt):
        return text
    masked = mask_prompt(text)
    prompt = _Prompt(masked.text)
    prompt.measures, prompt.is_cut = _measure(text), masked.is_cut
    return prompt


def _measure(text: str) -> tuple[int, str]:
    """Return the size and digest of a payload's original."""
    if isinstance(text, _Prompt):
        return text.measures
    data = text.encode(errors="replace")
    return len(data), digest_of_bytes(data)


def _holds_prompt(key: str, attributes: Mapping[str, Any]) -> bool:
    if key in _CALL_INPUTS:
        marker, kinds = _CALL_INPUTS[key]
        return attributes.get(marker) in kinds or isinstance(attributes[key], _Prompt)
    return key in _PROMPT_KEYS


def scrub_value(key: str, value: Any, is_prompt: bool = False) -> Any:
    """Return an attribute's value as it may be exported, or None if it must be withheld."""
    if not _settings.current.capture_content:
        value = known_labels.without_content(key, value)
    elif is_prompt and isinstance(value, str):
        return _scrub_prompt(value)
    return _redact_value(key, value)


def _redact_value(key: str, value: Any) -> Any:
    if value is not None and not isinstance(value, bool) and is_secret_name(key):
        return MASK
    if isinstance(value, str):
        if key.startswith(_REPEATED_PREFIXES):
            return mask_repeated(value)
        return redact(value) if key in known_labels.JSON_KEYS else sanitize(value)
    if isinstance(value, Mapping):
        return {name: _redact_value(str(name), item) for name, item in value.items()}
    return (
        [_redact_value(key, item) for item in value] if isinstance(value, list | tuple) else value
    )


def scrub_attributes(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of a span's, an event's or a link's attributes that is safe to export."""
    scrubbed = {
        key: scrub_value(key, value, _holds_prompt(key, attributes))
        for key, value in attributes.items()
    }
    # A prompt that was cut is still valid JSON, so its end does not show the cut.
    if any(isinstance(value, _Prompt) and value.is_cut for value in scrubbed.values()):
        scrubbed[semconv.INPUT + semconv.TRUNCATED] = True
    if scrubbed.get("input.value", "") is None:
        scrubbed["input.value"] = _redact_value(
            "input.value", known_labels.agent_in_input(attributes)
        )
    # The analysis needs the size and digest even of content that is truncated or withheld.
    for key in _PAYLOAD_NAMES.keys() & attributes.keys():
        if isinstance(text := attributes[key], str) and text != id_only(text):
            size, digest = _measure(scrubbed[key] if isinstance(scrubbed[key], _Prompt) else text)
            scrubbed[_PAYLOAD_NAMES[key] + semconv.SIZE] = size
            scrubbed[_PAYLOAD_NAMES[key] + semconv.DIGEST] = digest
    if attributes.get(semconv.OPENINFERENCE_KIND) == "LLM":
        scrubbed.setdefault(semconv.RESPONSE_ID, response_id_in(attributes.get("output.value")))
    # It also needs the usage and the id in a response that has been changed.
    responses = layout_of(tuple(attributes)).responses
    if semconv.RESPONSE_SUMMARY not in attributes and any(
        attributes[k] != scrubbed[k] for k in responses
    ):
        summary = recorded_response(attributes, needs_usage=True)[1]
        scrubbed[semconv.QUOTED_RESPONSE] = json.dumps(summary) if "usage" in summary else None
    return {key: value for key, value in scrubbed.items() if value is not None}


def id_only(response: object) -> str | None:
    """Reduce the JSON text of a client's response to its id."""
    response_id = response_id_in(response)
    return json.dumps({"id": response_id}) if response_id else None


def scrub_status(description: str) -> str:
    if _settings.current.capture_content:
        return sanitize(description)
    return known_labels.exception_name(description)


def scrub_event_name(name: str) -> str:
    return sanitize(name) if _settings.current.capture_content else known_labels.event_name(name)

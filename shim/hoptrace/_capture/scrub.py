"""Applies the shim's redaction and content settings to the spans of other instrumentations."""

import re
from collections.abc import Mapping
from typing import Any

from hoptrace import _settings
from hoptrace._capture.redact import is_secret_name, redact
from hoptrace._capture.serialize import digest_of_bytes, sanitize
from hoptrace._protocol import semconv
from hoptrace._protocol.content_keys import is_content
from hoptrace._settings import MASK

# Other instrumentations' payload attributes, and the shim's name for each.
_PAYLOAD_NAMES = {
    "input.value": semconv.INPUT,
    "gen_ai.input.messages": semconv.INPUT,
    "output.value": semconv.OUTPUT,
    "gen_ai.output.messages": semconv.OUTPUT,
}
# These are long, but attribution needs them complete, so they are only redacted.
_STRUCTURAL_KEYS = ("metadata", "langfuse.observation.usage_details")
_COWORKER = re.compile(r'"coworker": ?"[^"\\]{1,100}"')


def scrub_text(key: str, text: str) -> str | None:
    """Return the attribute's text as it may be exported, or None if it must be withheld."""
    if is_secret_name(key):
        return MASK
    if key in _STRUCTURAL_KEYS:
        return redact(text)
    if _settings.current.capture_content:
        return sanitize(text)
    return None if is_content(key, text) else redact(text)


def scrub_attributes(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of a span's or an event's attributes that is safe to export."""
    scrubbed = {key: _scrub_value(key, value) for key, value in attributes.items()}
    # The analysis needs the size and digest even of content that is truncated or withheld.
    for key in _PAYLOAD_NAMES.keys() & attributes.keys():
        if isinstance(text := attributes[key], str):
            data = text.encode(errors="replace")
            scrubbed[_PAYLOAD_NAMES[key] + semconv.SIZE] = len(data)
            scrubbed[_PAYLOAD_NAMES[key] + semconv.DIGEST] = digest_of_bytes(data)
    # Only the input says which coworker a CrewAI agent delegated to, so keep that part of it.
    if "input.value" in attributes and scrubbed["input.value"] is None:
        coworker = _COWORKER.search(str(attributes["input.value"]))
        scrubbed["input.value"] = coworker and f"{{{redact(coworker[0])}}}"
    return {key: value for key, value in scrubbed.items() if value is not None}


def _scrub_value(key: str, value: Any) -> Any:
    if isinstance(value, str):
        return scrub_text(key, value)
    if isinstance(value, Mapping):
        return {name: _scrub_value(key, item) for name, item in value.items()}
    return [_scrub_value(key, item) for item in value] if isinstance(value, list | tuple) else value


def scrub_status(description: str) -> str:
    """Scrub a span's status. If content is not captured, keep only the leading exception type."""
    if _settings.current.capture_content:
        return sanitize(description)
    error_type = re.match(r"[\w.]+(?=[:(])", description)
    return error_type[0] if error_type else ""

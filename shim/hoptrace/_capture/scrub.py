"""Holds other instrumentations' spans to the shim's rules for content, before it exports them."""

import re
from collections.abc import Mapping
from typing import Any

from hoptrace import _settings
from hoptrace._capture.redact import is_secret_name, redact
from hoptrace._capture.serialize import clean, digest_of_bytes
from hoptrace._protocol import semconv
from hoptrace._protocol.content_keys import is_content
from hoptrace._settings import MASK

_SIDES = {
    "input.value": semconv.INPUT,
    "gen_ai.input.messages": semconv.INPUT,
    "output.value": semconv.OUTPUT,
    "gen_ai.output.messages": semconv.OUTPUT,
}
# These are long, but the books need them whole.
_STRUCTURE = ("metadata", "langfuse.observation.usage_details")
_COWORKER = re.compile(r'"coworker": ?"[^"\\]{1,100}"')


def allowed(key: str, text: str) -> str | None:
    """What may leave the process of this attribute."""
    if is_secret_name(key):
        return MASK
    if key in _STRUCTURE:
        return redact(text)
    if _settings.current.capture_content:
        return clean(text)
    return None if is_content(key, text) else redact(text)


def scrubbed(attributes: Mapping[str, Any]) -> dict[str, Any]:
    kept = {key: _scrubbed(key, value) for key, value in attributes.items()}
    # What the books need from content that may have been cut or withheld.
    for key in _SIDES.keys() & attributes.keys():
        if isinstance(text := attributes[key], str):
            data = text.encode(errors="replace")
            kept[_SIDES[key] + semconv.SIZE] = len(data)
            kept[_SIDES[key] + semconv.DIGEST] = digest_of_bytes(data)
    # Who a CrewAI agent delegated to is said nowhere else.
    if "input.value" in attributes and kept["input.value"] is None:
        coworker = _COWORKER.search(str(attributes["input.value"]))
        kept["input.value"] = coworker and f"{{{redact(coworker[0])}}}"
    return {key: value for key, value in kept.items() if value is not None}


def _scrubbed(key: str, value: Any) -> Any:
    if isinstance(value, str):
        return allowed(key, value)
    if isinstance(value, Mapping):
        return {name: _scrubbed(key, item) for name, item in value.items()}
    return [_scrubbed(key, item) for item in value] if isinstance(value, list | tuple) else value


def scrubbed_status(description: str) -> str:
    """Without content, keep just the exception's type, with which the description begins."""
    if _settings.current.capture_content:
        return clean(description)
    kind = re.match(r"[\w.]+(?=[:(])", description)
    return kind[0] if kind else ""

"""What a message says of itself, under the names that message classes usually give it."""

import enum
import uuid
from collections.abc import Mapping
from typing import Any

from hoptrace._capture.serialize import clean, fields_of
from hoptrace._protocol import semconv

ID = ("message_id", "msg_id", "id")
TO = ("to", "to_agent", "recipient", "receiver", "target")
_LABELS = {
    semconv.MESSAGE_ID: ID,
    semconv.MESSAGE_TYPE: ("message_type", "msg_type", "event_type", "type", "kind"),
    semconv.MESSAGE_SCHEMA_VERSION: ("schema_version",),
    semconv.MESSAGE_REPLY_TO: ("reply_to", "in_reply_to"),
    semconv.MESSAGE_TASK_ID: ("task_id",),
}
_MAX_LABEL = 200


def labels(message: object) -> dict[str, str]:
    found = fields(message)
    pairs = ((name, first(found, keys)) for name, keys in _LABELS.items()) if found else ()
    return {name: label for name, label in pairs if label is not None}


def fields(message: object) -> Mapping[Any, Any]:
    if isinstance(message, dict):
        return message
    if isinstance(message, tuple) and hasattr(message, "_asdict"):
        return dict(message._asdict())
    return fields_of(message) or getattr(message, "__dict__", None) or {}


def first(found: Mapping[Any, Any], keys: tuple[str, ...]) -> str | None:
    for key in keys:
        value = found.get(key)
        value = value.value if isinstance(value, enum.Enum) else value
        if isinstance(value, str | int | float | uuid.UUID) and 0 < len(str(value)) <= _MAX_LABEL:
            return clean(str(value))
    return None

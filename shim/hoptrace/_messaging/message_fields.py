"""Reads a message's id, recipient, type and other labels, by their usual field names."""

import enum
import uuid
from collections.abc import Mapping
from typing import Any

from hoptrace._capture.serialize import fields_of, sanitize
from hoptrace._protocol import semconv

ID_FIELDS = ("message_id", "msg_id", "id")
RECIPIENT_FIELDS = ("to", "to_agent", "recipient", "receiver", "target")
_LABEL_FIELDS = {
    semconv.MESSAGE_ID: ID_FIELDS,
    semconv.MESSAGE_TYPE: ("message_type", "msg_type", "event_type", "type", "kind"),
    semconv.MESSAGE_SCHEMA_VERSION: ("schema_version",),
    semconv.MESSAGE_REPLY_TO: ("reply_to", "in_reply_to"),
    semconv.MESSAGE_TASK_ID: ("task_id",),
}
_MAX_LABEL_CHARS = 200


def label_attributes(message: object) -> dict[str, str]:
    """Return a span attribute for each label that the message has."""
    fields = read(message)
    if not fields:
        return {}
    pairs = ((name, first_label(fields, keys)) for name, keys in _LABEL_FIELDS.items())
    return {name: label for name, label in pairs if label is not None}


def read(message: object) -> Mapping[Any, Any]:
    """Return the fields of a dict, named tuple or other object, or `{}` if it has none."""
    if isinstance(message, dict):
        return message
    if isinstance(message, tuple) and hasattr(message, "_asdict"):
        return dict(message._asdict())
    return fields_of(message) or getattr(message, "__dict__", None) or {}


def first_label(fields: Mapping[Any, Any], keys: tuple[str, ...]) -> str | None:
    """Return the first of these fields whose value is a short scalar, as sanitised text."""
    for key in keys:
        value = fields.get(key)
        value = value.value if isinstance(value, enum.Enum) else value
        if (
            isinstance(value, str | int | float | uuid.UUID)
            and 0 < len(str(value)) <= _MAX_LABEL_CHARS
        ):
            return sanitize(str(value))
    return None

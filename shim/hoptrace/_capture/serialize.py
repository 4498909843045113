"""Turns any Python value into bounded, redacted text, with its size and digest."""

import dataclasses
import enum
import hashlib
import json
import math
import sys
from collections import deque
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from hoptrace import _settings
from hoptrace._capture.redact import redact
from hoptrace._protocol import semconv

MAX_CHARS = 32_000
_MAX_DEPTH = 16
# Objects that are not plain data, such as clients, refer to many others of no interest.
_MAX_OBJECT_DEPTH = 2
_MAX_VALUES = 20_000
_MAX_SIMPLE_FIELDS = 16
# Text beyond this limit counts towards the size, but is neither copied nor digested.
_MAX_READ_CHARS = 2_000_000
# Redaction reads this far past the point of truncation, so that half a key is never left behind.
_REDACT_MARGIN = 2_000

encode_json = json.JSONEncoder(
    ensure_ascii=False, separators=(",", ":"), check_circular=False
).encode


def capture(name: str, value: object, *, always_measure: bool = True) -> dict[str, Any]:
    """Return span attributes under `name` that describe `value`: its text, size and digest.

    A string is captured as it is, and anything else as JSON. If `always_measure` is false, the size
    and digest are left out when they can be computed from the captured text.
    """
    serializer = _Serializer()
    text = serializer.serialize(value)
    attributes: dict[str, Any] = {}
    if _settings.current.capture_content:
        attributes[name] = sanitized = sanitize(text)
        if serializer.is_incomplete or len(text) > MAX_CHARS:
            attributes[name + semconv.TRUNCATED] = True
        elif sanitized == text and not (
            always_measure or serializer.is_opaque or type(value) is bytes
        ):
            return attributes
    data = text.encode(errors="replace")
    attributes[name + semconv.DIGEST] = digest_of_bytes(data)
    if isinstance(value, (bytes, bytearray)):
        attributes[name + semconv.SIZE] = len(value)
    elif not (serializer.is_incomplete or serializer.is_opaque):
        attributes[name + semconv.SIZE] = len(data) + serializer.unread_bytes
    return attributes


def captured_size(name: str, attributes: dict[str, Any]) -> int | None:
    """Return the size in bytes of the value that `capture` put in `attributes`, if known."""
    if name + semconv.DIGEST in attributes:
        return attributes.get(name + semconv.SIZE)
    return len(attributes[name].encode())


def serialize_whole(value: object) -> tuple[str, bool]:
    """Return JSON with none of its strings cut, and whether any part of `value` was skipped."""
    serializer = _Serializer(max_chars=sys.maxsize)
    return encode_json(serializer.to_plain(value, 0)), serializer.is_incomplete


def digest(value: object) -> str:
    """Return the digest that `capture` would record for `value`."""
    return digest_of_bytes(_Serializer().serialize(value).encode(errors="replace"))


def digest_of_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def sanitize(text: str) -> str:
    """Return `text` redacted, truncated to `MAX_CHARS` and safe to encode as UTF-8."""
    sanitized = redact(text[: MAX_CHARS + _REDACT_MARGIN])
    if len(text) > MAX_CHARS:
        sanitized = f"{sanitized[:MAX_CHARS]}…[cut]"
    return encodable(sanitized)


def encodable(text: str) -> str:
    """Replace what UTF-8 cannot encode, such as lone surrogates."""
    return text if text.isascii() else text.encode(errors="replace").decode()


class _Serializer:
    """Serialises one value, within limits on its depth and size. It never consumes an iterator."""

    __slots__ = (
        "_ancestor_ids",
        "_chars_left",
        "_object_depth",
        "_values_left",
        "is_incomplete",
        "is_opaque",
        "unread_bytes",
    )

    def __init__(self, max_chars: int = _MAX_READ_CHARS) -> None:
        self._values_left = _MAX_VALUES
        self._chars_left = max_chars
        self._ancestor_ids: set[int] = set()
        self._object_depth = 0
        # Part of the value was skipped, so its size is unknown.
        self.is_incomplete = False
        # Only the name of the value's type could be captured.
        self.is_opaque = False
        self.unread_bytes = 0

    def serialize(self, value: object) -> str:
        if type(value) is str:
            return self._limit_text(value)
        # Most arguments are a few strings, which need no conversion.
        if type(value) is dict and len(value) <= _MAX_SIMPLE_FIELDS and _is_short_text(value):
            return encode_json(value)
        plain = self.to_plain(value, 0)
        return plain if isinstance(plain, str) else encode_json(plain)

    def to_plain(self, value: Any, depth: int) -> Any:
        """Convert `value` to the types that JSON can encode."""
        self._values_left -= 1
        value_type = type(value)
        if value_type is str:
            return self._limit_text(value)
        if (
            value is None
            or value_type is bool
            or (value_type is int and value.bit_length() < 2_000)
        ):
            return value
        if value_type is float:
            return value if math.isfinite(value) else repr(value)
        if id(value) in self._ancestor_ids:
            return "[cycle]"
        if depth >= _MAX_DEPTH:
            self.is_incomplete = True
            return "[cut: too deep]"
        self._ancestor_ids.add(id(value))
        try:
            return self._convert_compound(value, depth + 1)
        except Exception:
            return f"<{value_type.__name__}>"
        finally:
            self._ancestor_ids.discard(id(value))

    def _limit_text(self, text: str) -> str:
        available = max(self._chars_left, 0)
        self._chars_left -= len(text)
        if len(text) <= available:
            return text
        if text.isascii():
            self.unread_bytes += len(text) - available
        else:
            self.is_incomplete = True
        return text[:available]

    def _convert_compound(self, value: Any, depth: int) -> Any:
        if isinstance(value, dict):
            return self._convert_fields(value, depth)
        if isinstance(value, list | tuple | set | frozenset | deque):
            items: list[Any] = []
            for item in value:
                if self._values_left <= 0:
                    self.is_incomplete = True
                    return [*items, f"[cut: {len(value)} in all]"]
                items.append(self.to_plain(item, depth))
            return items
        if isinstance(value, enum.Enum):
            return self.to_plain(value.value, depth)
        if isinstance(value, str):
            return self._limit_text(str.__str__(value))
        if isinstance(value, bytes | bytearray):
            return self._convert_bytes(value)
        if (fields := fields_of(value)) is not None:
            return self._convert_fields(_mask_hidden(value, fields), depth)
        short_text = _short_text(value)
        if (
            short_text is None
            and self._object_depth < _MAX_OBJECT_DEPTH
            and (fields := _public_attributes(value))
        ):
            self._object_depth += 1
            try:
                return self._convert_fields(_mask_hidden(value, fields), depth)
            finally:
                self._object_depth -= 1
        self.is_opaque |= short_text is None and depth == 1
        return self._limit_text(short_text or f"<{type(value).__name__}>")

    def _convert_bytes(self, data: bytes | bytearray) -> str:
        try:
            return self._limit_text(data[:_MAX_READ_CHARS].decode())
        except UnicodeDecodeError:
            digest = hashlib.sha256(data[:_MAX_READ_CHARS]).hexdigest()[:8]
            return f"<{len(data)} bytes {digest}>"

    def _convert_fields(self, fields: Mapping[Any, Any], depth: int) -> dict[str, Any]:
        plain: dict[str, Any] = {}
        for key, item in fields.items():
            if self._values_left <= 0:
                self.is_incomplete = True
                return plain | {"[cut]": f"{len(fields)} in all"}
            plain[key if type(key) is str else str(self.to_plain(key, depth))] = self.to_plain(
                item, depth
            )
        return plain


def _is_short_text(fields: dict[Any, Any]) -> bool:
    for key, value in fields.items():
        if type(key) is not str or type(value) is not str or len(value) > MAX_CHARS:
            return False
    return True


def fields_of(value: object) -> Mapping[str, Any] | None:
    """Return the fields of a dataclass, Pydantic model or namespace, without running its code."""
    value_type = type(value)
    if dataclasses.is_dataclass(value_type):
        return {
            f.name: getattr(value, f.name, None) for f in dataclasses.fields(value_type) if f.repr
        }
    if hasattr(value_type, "__pydantic_fields__") or value_type.__name__ == "SimpleNamespace":
        return vars(value)
    return None


def _mask_hidden(value: object, fields: Mapping[str, Any]) -> Mapping[str, Any]:
    """Mask the fields that a Pydantic model keeps out of its dumps or its `repr`."""
    value_type = type(value)
    declared = getattr(value_type, "__pydantic_fields__", None)
    if declared is None and hasattr(value_type, "__exclude_fields__"):  # Pydantic 1.
        declared = {name: each.field_info for name, each in value_type.__fields__.items()}  # type: ignore[attr-defined]
    hidden = [name for name, each in (declared or {}).items() if each.exclude or not each.repr]
    return (
        {**fields, **{name: _settings.MASK for name in hidden if name in fields}}
        if hidden
        else fields
    )


# `str` is short and cheap for these types. For any other it may be slow, huge or have side effects.
_PRINTABLE_MODULES = {"datetime", "decimal", "fractions", "ipaddress", "pathlib", "uuid"}


def _public_attributes(value: object) -> dict[str, Any]:
    """Return an object's public attributes. Unlike `repr`, this runs none of the object's code."""
    if callable(value) or isinstance(value, ModuleType):
        return {}
    try:
        namespace = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    return {name: item for name, item in namespace.items() if not name.startswith("_")}


def _short_text(value: object) -> str | None:
    """Return a short text for a value of a type that is safe to print, and otherwise None."""
    value_type = type(value)
    module = value_type.__module__.partition(".")[0]
    is_number = module == "numpy" and getattr(value, "ndim", 1) == 0
    if is_number or module in _PRINTABLE_MODULES or isinstance(value, int | float | complex):
        return str(value)
    if isinstance(value, BaseException):
        return f"{value_type.__name__}: {value}"
    return f"<{value_type.__name__}>" if module == "hoptrace" else None

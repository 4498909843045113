"""Turns any Python value into bounded, redacted text, with its size and digest."""

import dataclasses
import enum
import hashlib
import json
import math
from collections import deque
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from hoptrace import _settings
from hoptrace._capture.redact import redact
from hoptrace._protocol import semconv

MAX_CHARS = 32_000
_MAX_DEPTH = 16
# Objects that are not plain data, such as clients, lead on to much that is of no interest.
_MAX_OBJECT_DEPTH = 2
_MAX_VALUES = 20_000
# Text past this much is counted towards the size but neither copied nor digested.
_MAX_READ_CHARS = 2_000_000
# Redaction reads past the cut, so that it never leaves the first half of a key.
_REDACT_MARGIN = 2_000

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


def capture(name: str, value: object, *, measured: bool = True) -> dict[str, Any]:
    """Span attributes under `name` that describe `value`. Text stays as it is; the rest is JSON.

    Unless `measured`, the size and digest are left out where the text itself shows them.
    """
    reader = _Reader()
    text = reader.text(value)
    attributes: dict[str, Any] = {}
    if _settings.current.capture_content:
        attributes[name] = shown = clean(text)
        if reader.gave_up or len(text) > MAX_CHARS:
            attributes[name + semconv.CUT] = True
        elif shown == text and not (measured or reader.is_opaque or type(value) is bytes):
            return attributes
    data = text.encode(errors="replace")
    attributes[name + semconv.DIGEST] = digest_of_bytes(data)
    if isinstance(value, (bytes, bytearray)):
        attributes[name + semconv.SIZE] = len(value)
    elif not (reader.gave_up or reader.is_opaque):
        attributes[name + semconv.SIZE] = len(data) + reader.unread_bytes
    return attributes


def size_of(name: str, attributes: dict[str, Any]) -> int | None:
    if name + semconv.DIGEST in attributes:
        return attributes.get(name + semconv.SIZE)
    return len(attributes[name].encode())


def digest(value: object) -> str:
    """The digest that `capture` would give."""
    return digest_of_bytes(_Reader().text(value).encode(errors="replace"))


def digest_of_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def clean(text: str) -> str:
    """Bounded, redacted and safe to encode."""
    shown = redact(text[: MAX_CHARS + _REDACT_MARGIN])
    if len(text) > MAX_CHARS:
        shown = f"{shown[:MAX_CHARS]}…[cut]"
    return encodable(shown)


def encodable(text: str) -> str:
    return text if text.isascii() else text.encode(errors="replace").decode()


class _Reader:
    """One walk over a value, within a budget. It never consumes an iterator."""

    __slots__ = ("_chars", "_objects", "_path", "_values", "gave_up", "is_opaque", "unread_bytes")

    def __init__(self) -> None:
        self._values = _MAX_VALUES
        self._chars = _MAX_READ_CHARS
        self._path: set[int] = set()
        self._objects = 0
        self.gave_up = False
        self.is_opaque = False
        self.unread_bytes = 0

    def text(self, value: object) -> str:
        plain = self._text(value) if type(value) is str else self.plain(value, 0)
        return plain if isinstance(plain, str) else _encode(plain)

    def plain(self, value: Any, depth: int) -> Any:
        self._values -= 1
        kind = type(value)
        if kind is str:
            return self._text(value)
        if value is None or kind is bool or (kind is int and value.bit_length() < 2_000):
            return value
        if kind is float:
            return value if math.isfinite(value) else repr(value)
        if id(value) in self._path:
            return "[cycle]"
        if depth >= _MAX_DEPTH:
            self.gave_up = True
            return "[cut: too deep]"
        self._path.add(id(value))
        try:
            return self._compound(value, depth + 1)
        except Exception:
            return f"<{kind.__name__}>"
        finally:
            self._path.discard(id(value))

    def _text(self, text: str) -> str:
        room = max(self._chars, 0)
        self._chars -= len(text)
        if len(text) <= room:
            return text
        if text.isascii():
            self.unread_bytes += len(text) - room
        else:
            self.gave_up = True
        return text[:room]

    def _compound(self, value: Any, depth: int) -> Any:
        if isinstance(value, dict):
            return self._fields(value, depth)
        if isinstance(value, list | tuple | set | frozenset | deque):
            items: list[Any] = []
            for item in value:
                if self._values <= 0:
                    self.gave_up = True
                    return [*items, f"[cut: {len(value)} in all]"]
                items.append(self.plain(item, depth))
            return items
        if isinstance(value, enum.Enum):
            return self.plain(value.value, depth)
        if isinstance(value, str):
            return self._text(str.__str__(value))
        if isinstance(value, bytes | bytearray):
            return self._bytes(value)
        if (fields := fields_of(value)) is not None:
            return self._fields(fields, depth)
        label = _label(value)
        if label is None and self._objects < _MAX_OBJECT_DEPTH and (fields := _attributes(value)):
            self._objects += 1
            try:
                return self._fields(fields, depth)
            finally:
                self._objects -= 1
        self.is_opaque |= label is None and depth == 1
        return self._text(label or f"<{type(value).__name__}>")

    def _bytes(self, data: bytes | bytearray) -> str:
        try:
            return self._text(data[:_MAX_READ_CHARS].decode())
        except UnicodeDecodeError:
            digest = hashlib.sha256(data[:_MAX_READ_CHARS]).hexdigest()[:8]
            return f"<{len(data)} bytes {digest}>"

    def _fields(self, fields: Mapping[Any, Any], depth: int) -> dict[str, Any]:
        plain: dict[str, Any] = {}
        for key, item in fields.items():
            if self._values <= 0:
                self.gave_up = True
                return plain | {"[cut]": f"{len(fields)} in all"}
            plain[key if type(key) is str else str(self.plain(key, depth))] = self.plain(
                item, depth
            )
        return plain


def fields_of(value: object) -> Mapping[str, Any] | None:
    """The data of a dataclass, Pydantic model or namespace, read without running its code."""
    kind = type(value)
    if dataclasses.is_dataclass(kind):
        return {f.name: getattr(value, f.name, None) for f in dataclasses.fields(kind) if f.repr}
    if hasattr(kind, "__pydantic_fields__") or kind.__name__ == "SimpleNamespace":
        return vars(value)
    return None


# Their text is short and cheap to make. Any other repr may be slow, huge or have effects.
_PRINTABLE_MODULES = {"datetime", "decimal", "fractions", "ipaddress", "pathlib", "uuid"}


def _attributes(value: object) -> dict[str, Any]:
    """An object's public attributes. Unlike `repr`, reading them runs none of its code."""
    if callable(value) or isinstance(value, ModuleType):
        return {}
    try:
        held = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    return {name: item for name, item in held.items() if not name.startswith("_")}


def _label(value: object) -> str | None:
    kind = type(value)
    module = kind.__module__.partition(".")[0]
    is_number = module == "numpy" and getattr(value, "ndim", 1) == 0
    if is_number or module in _PRINTABLE_MODULES or isinstance(value, int | float | complex):
        return str(value)
    if isinstance(value, BaseException):
        return f"{kind.__name__}: {value}"
    return f"<{kind.__name__}>" if module == "hoptrace" else None

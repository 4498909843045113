"""Remembers the work done on recent messages, since an agent sends them again with each call."""

import sys
from collections.abc import Hashable
from typing import Any

from hoptrace import _settings
from hoptrace._capture.serialize import fields_of

_MAX_BYTES = 64 * 2**20
_ENTRY_BYTES = 300  # The dict's slot and the tuples of an entry.
_MAX_FINGERPRINT_VALUES = 1_000


class Cache:
    """Keeps entries in two generations, and drops the older when the newer is full.

    It takes no lock, so it is safe in a signal handler and after a fork.
    """

    def __init__(self) -> None:
        self.settings = _settings.current
        self._newer: dict[Hashable, tuple[Hashable, Any, int]] = {}
        self._older: dict[Hashable, tuple[Hashable, Any, int]] = {}
        self._newer_bytes = 0

    def get(self, key: Hashable) -> Any:
        if entry := self._newer.get(key):
            return entry[1]
        if entry := self._older.pop(key, None):
            self._add(*entry)  # With the stored key, which may share its text with the value.
            return entry[1]
        return None

    def put(self, key: tuple[Any, ...], value: tuple[Any, ...]) -> None:
        held = {id(each): each for each in (key, *key, *value)}
        size = sum(map(sys.getsizeof, held.values())) + _ENTRY_BYTES
        if size <= _MAX_BYTES // 4:
            self._add(key, value, size)

    def _add(self, key: Hashable, value: Any, size: int) -> None:
        if self._newer_bytes + size > _MAX_BYTES // 2:
            self._older, self._newer, self._newer_bytes = self._newer, {}, 0
        self._newer_bytes += size
        self._newer[key] = key, value, size


_cache = Cache()


def current() -> Cache:
    """Return the cache. New settings get a new one, as they may have other redaction rules."""
    global _cache
    if _cache.settings is not _settings.current:
        _cache = Cache()
    return _cache


def fingerprint(value: object) -> tuple[Any, ...] | None:
    """Return a key that is equal only for values with the same JSON, or None if there is none.

    The key holds the value's own strings, which Python hashes once and compares by identity first.
    An object's id would not do, because programs edit their messages in place.
    """
    try:
        return _flatten(value)
    except Exception:  # Reading an object's fields can raise, and the serialiser deals with that.
        return None


def _flatten(value: object) -> tuple[Any, ...] | None:
    flat: list[Any] = [value]
    for index, item in enumerate(flat):  # The list grows as containers are opened.
        kind = type(item)
        if kind is str or item is None:
            continue
        if kind is bool or kind is float or (kind is int and item.bit_length() < 64):
            flat[index] = repr(item).encode()  # As 1 == 1.0 == True.
            continue
        is_list = kind is list or kind is tuple
        inner: Any = item
        if not is_list and kind is not dict:
            inner = None if isinstance(item, dict | list | tuple | str) else fields_of(item)
        if inner is None or len(flat) + len(inner) > _MAX_FINGERPRINT_VALUES:
            return None
        flat[index] = kind, len(inner)
        flat += inner
        if not is_list:
            flat += inner.values()
    return tuple(flat)

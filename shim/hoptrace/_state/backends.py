"""The interface of `State`'s backends, which store values and stamps, and the one for mappings."""

from collections.abc import Callable, Iterator, MutableMapping
from typing import Any, NamedTuple, Protocol

from hoptrace._guard import Guard
from hoptrace._protocol.stamps import StoredStamp
from hoptrace._state.access_spans import MISSING, key_text

_STAMP_GUARD = Guard("keep track of who wrote shared state")
_MAX_TOMBSTONES = 1024
# Is given the current value, or MISSING, and its stamp.
WriteCondition = Callable[[Any, StoredStamp], bool] | None


class RejectedError(Exception):
    """The key's current value and stamp did not meet the write's condition."""


class Written(NamedTuple):
    previous_stamp: StoredStamp
    value: Any  # As it was stored.


def scalar_fingerprint(value: Any) -> object:
    """Return something small that is equal for equal scalars, or None for any other value."""
    if isinstance(value, str | bytes):
        return len(value), hash(value)
    if isinstance(value, float):
        return repr(value)  # NaN is not equal to itself.
    return (value,) if value is None or value is MISSING or isinstance(value, int) else None


class Backend(Protocol):
    def fingerprint(self, value: Any) -> object:
        """Return something that differs once untraced code has replaced this value."""

    def get(self, key: Any) -> tuple[Any, StoredStamp]:
        """Return the value, or MISSING, and its stamp."""

    def put(
        self, key: Any, value: Any, stamp: str | None, only_if: WriteCondition = None
    ) -> Written:
        """Set the value and its stamp. MISSING deletes the value.

        Raise `RejectedError` if `only_if` is false. The check and the write are atomic.
        """

    def __iter__(self) -> Iterator[Any]: ...
    def __len__(self) -> int: ...


class MappingBackend:
    """A mapping, with its stamps in a second mapping: the user's, or else a private dict."""

    def __init__(
        self, data: MutableMapping[Any, Any], stamps: MutableMapping[str, str] | None
    ) -> None:
        self.data = data
        self._stamps: MutableMapping[Any, str] = {} if stamps is None else stamps
        # Converts a key of the data to a key of the stamps. A user's mapping needs strings.
        self._key: Callable[[Any], Any] = _identity if stamps is None else key_text
        # An ordered set of deleted keys whose stamps are still kept, oldest first.
        self._deleted: dict[Any, None] = {}

    def fingerprint(self, value: Any) -> object:
        # Only a plain dict is sure to return the same object each time.
        keeps_objects = type(self.data).__getitem__ is dict.__getitem__
        return scalar_fingerprint(value) or (id(value) if keeps_objects else None)

    def get(self, key: Any) -> tuple[Any, StoredStamp]:
        try:
            value = self.data[key]
        except KeyError:
            value = MISSING
        return value, self.get_stamp(key)

    def peek(self, key: Any) -> tuple[Any, StoredStamp]:
        """Like `get`, but a defaultdict does not create the key."""
        return self.get(key) if key in self.data else (MISSING, self.get_stamp(key))

    def get_stamp(self, key: Any) -> StoredStamp:
        with _STAMP_GUARD:
            return self._stamps.get(self._key(key))
        return None

    def stamped_keys(self) -> list[Any]:
        with _STAMP_GUARD:
            return list(self._stamps)
        return []

    def set_stamp(self, key: Any, stamp: str | None) -> None:
        with _STAMP_GUARD:
            self._deleted.pop(key, None)
            self._stamps[self._key(key)] = stamp or ""

    def put(
        self, key: Any, value: Any, stamp: str | None, only_if: WriteCondition = None
    ) -> Written:
        previous = self.get_stamp(key)
        if only_if and not only_if(self.peek(key)[0], previous):
            raise RejectedError
        if value is MISSING:
            del self.data[key]
        else:
            self.data[key] = value
        self.set_stamp(key, stamp)
        if value is MISSING:
            self._add_tombstone(key)
        return Written(previous, value)

    def _add_tombstone(self, key: Any) -> None:
        self._deleted[key] = None
        if len(self._deleted) > _MAX_TOMBSTONES:
            oldest = next(iter(self._deleted))
            del self._deleted[oldest]
            with _STAMP_GUARD:
                self._stamps.pop(self._key(oldest), None)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.data)

    def __len__(self) -> int:
        return len(self.data)


def _identity(key: Any) -> Any:
    return key

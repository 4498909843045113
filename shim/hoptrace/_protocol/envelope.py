"""The envelope in which an item travels through a `Queue`, together with its headers.

An envelope is the tuple `(tag, headers, item)`. It survives pickling, and also JSON, which turns it
into a list.
"""

from typing import Any

_TAG = "hoptrace-envelope/1"


class OrderedEnvelope(tuple[str, dict[str, str], Any]):
    """An envelope for priority queues. It sorts as its item does, even among unwrapped items."""

    def __lt__(self, other: Any) -> Any:
        return self[2] < unwrap(other)[0]

    def __gt__(self, other: Any) -> Any:
        return unwrap(other)[0] < self[2]


def wrap(item: Any, headers: dict[str, str], is_ordered: bool = False) -> Any:
    """Put `item` in an envelope. Without headers, as when tracing is off, return it unwrapped."""
    if not headers:
        return item
    envelope = (_TAG, headers, item)
    return OrderedEnvelope(envelope) if is_ordered else envelope


def unwrap(value: Any) -> tuple[Any, dict[str, str] | None]:
    """Return an envelope's item and headers. Any other value is an item that has no headers."""
    if isinstance(value, tuple | list) and len(value) == 3:
        tag, headers, item = value
        if type(tag) is str and tag == _TAG:
            return item, headers
    return value, None

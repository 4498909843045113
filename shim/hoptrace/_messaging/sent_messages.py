"""Remembers recent messages, so that a receipt finds its send without a mark on the message."""

import threading
from collections import OrderedDict
from dataclasses import dataclass, field

from hoptrace._capture.serialize import digest
from hoptrace._messaging import message_fields

_MAX_MESSAGES = 10_000
_MAX_PARTS = 32
# A bus may set these when it delivers a message, or copies one for each receiver.
_SET_BY_BUS = frozenset(
    (
        *message_fields.TO,
        "status",
        "read",
        "delivered",
        "timestamp",
        "delivered_at",
        "seq",
        "sent_at",
        *message_fields.ID,
    )
)


@dataclass(slots=True, eq=False)
class Sent:
    headers: dict[str, str]
    to: str | None
    keys: list[str] = field(default_factory=list)
    taken_by: set[object] = field(default_factory=set)


class SentMessages:
    """It holds only digests, so it keeps no message alive and recognises copies too."""

    def __init__(self) -> None:
        self._by_key: dict[str, list[Sent]] = {}
        self._order: OrderedDict[Sent, None] = OrderedDict()
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return SentMessages, ()

    def add(self, message: object, sent: Sent) -> None:
        keys = [key for key in _keys(message) if key not in sent.keys]
        with self._lock:
            self._order[sent] = None
            sent.keys += keys
            for key in keys:
                self._by_key.setdefault(key, []).append(sent)
        if len(self._order) > _MAX_MESSAGES:
            self.remove(next(iter(self._order)))

    def remove(self, sent: Sent) -> None:
        with self._lock:
            if self._order.pop(sent, sent) is None:
                for key in sent.keys:
                    self._by_key[key].remove(sent)
                    if not self._by_key[key]:
                        del self._by_key[key]

    def take(self, message: object, receiver: str | None) -> dict[str, str] | None:
        """The headers of the earliest such send that this receiver has not had."""
        for key in (*_keys(message), *_part_keys(message)):
            with self._lock:
                fresh = [s for s in self._by_key.get(key, ()) if receiver not in s.taken_by]
                sent = next((s for s in fresh if s.to in (None, receiver)), None)
                # Not every mailbox goes by the name that messages are addressed to.
                sent = sent or next((s for s in fresh if not s.taken_by), None)
                if sent is not None:
                    sent.taken_by.add(receiver)
                    return sent.headers
        return None


def _keys(message: object) -> list[str]:
    """The surest first."""
    fields = message_fields.fields(message)
    if not fields:
        return [digest(message)]
    own = {name: value for name, value in fields.items() if name not in _SET_BY_BUS}
    keys = [digest(dict(fields)), digest(own)]
    if identifier := message_fields.first(fields, message_fields.ID):
        keys.append(f"id {identifier}")
    return list(dict.fromkeys(keys))


def _part_keys(message: object) -> list[str]:
    """For a bus that puts what it is given in an envelope of its own."""
    fields = message_fields.fields(message)
    parts = list(fields.values()) if fields else message if isinstance(message, tuple) else ()
    return [_keys(part)[0] for part in parts[:_MAX_PARTS]]

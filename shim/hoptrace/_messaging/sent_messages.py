"""Remembers recent sends by content, so that a receipt finds its send without any headers."""

import threading
import time
import weakref
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field

from hoptrace._capture.serialize import digest
from hoptrace._messaging import message_fields

_MAX_MESSAGES = 10_000
_MAX_PARTS = 32
# A bus may set these when it delivers a message, or copies one for each receiver.
_SET_BY_BUS = frozenset(
    (
        *message_fields.RECIPIENT_FIELDS,
        "status",
        "read",
        "delivered",
        "timestamp",
        "delivered_at",
        "seq",
        "sent_at",
        *message_fields.ID_FIELDS,
    )
)


@dataclass(slots=True, eq=False)
class SendRecord:
    """One send: its headers, its recipient if it has just one, and who has received it."""

    headers: dict[str, str]
    recipient: str | None
    keys: list[str] = field(default_factory=list)
    received_by: set[object] = field(default_factory=set)
    used_at_ns: int = field(default_factory=time.monotonic_ns)  # Its last receipt, or its send.


class SentMessages:
    """An index of sends by digest. It keeps no message alive, and it recognises copies too."""

    def __init__(self) -> None:
        self._by_key: dict[str, list[SendRecord]] = {}
        self._order: OrderedDict[SendRecord, None] = OrderedDict()
        self._lock = threading.Lock()
        _indexes.add(self)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return SentMessages, ()  # An unpickled index starts empty.

    def add(self, message: object, record: SendRecord) -> None:
        """Index a send under the message's current content, in addition to any earlier keys."""
        keys = [key for key in _lookup_keys(message) if key not in record.keys]
        with self._lock:
            self._order[record] = None
            record.keys += keys
            for key in keys:
                self._by_key.setdefault(key, []).append(record)
        if len(self._order) > _MAX_MESSAGES:
            self.remove(next(iter(self._order)))

    def remove(self, record: SendRecord) -> None:
        with self._lock:
            if self._order.pop(record, record) is None:
                for key in record.keys:
                    self._by_key[key].remove(record)
                    if not self._by_key[key]:
                        del self._by_key[key]

    def match(self, message: object, receiver: str | None) -> dict[str, str] | None:
        """Mark the earliest matching send that is new to `receiver`, and return its headers."""
        for key in (*_lookup_keys(message), *_part_keys(message)):
            with self._lock:
                candidates = [
                    send for send in self._by_key.get(key, ()) if receiver not in send.received_by
                ]
                record = next(
                    (send for send in candidates if send.recipient in (None, receiver)), None
                )
                # A mailbox's name may differ from the recipient that messages are addressed to.
                record = record or next((send for send in candidates if not send.received_by), None)
                if record is not None:
                    record.received_by.add(receiver)
                    record.used_at_ns = time.monotonic_ns()
                    return record.headers
        return None

    def sends_of(self, message: object) -> list[SendRecord]:
        for key in (*_lookup_keys(message), *_part_keys(message)):
            with self._lock:
                if sends := self._by_key.get(key):
                    return list(sends)
        return []


_indexes: "weakref.WeakSet[SentMessages]" = weakref.WeakSet()


def find(message: object, indexes: Iterable[SentMessages] = _indexes) -> dict[str, str] | None:
    """Return the headers of the matching send that was received last, or else sent last.

    By default it looks in every bus of this process.
    """
    sends = [send for index in list(indexes) for send in index.sends_of(message)]
    last = max(sends, key=lambda send: (bool(send.received_by), send.used_at_ns), default=None)
    return last.headers if last else None


def _lookup_keys(message: object) -> list[str]:
    """Return the keys under which to index a message, the most specific first."""
    fields = message_fields.read(message)
    if not fields:
        return [digest(message)]
    sender_fields = {name: value for name, value in fields.items() if name not in _SET_BY_BUS}
    keys = [digest(dict(fields)), digest(sender_fields)]
    if identifier := message_fields.first_label(fields, message_fields.ID_FIELDS):
        keys.append(f"id {identifier}")
    return list(dict.fromkeys(keys))


def _part_keys(message: object) -> list[str]:
    """Return a key for each field, in case the bus wrapped the message in its own envelope."""
    fields = message_fields.read(message)
    parts = list(fields.values()) if fields else message if isinstance(message, tuple) else ()
    return [_lookup_keys(part)[0] for part in parts[:_MAX_PARTS]]

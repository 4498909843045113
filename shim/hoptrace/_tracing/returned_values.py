"""Remembers recently returned values, so that passing one to another agent is seen as a handoff.

Values are matched by identity, never by content. Lists, dicts and strings cannot be weakly
referenced, so they are kept alive here, within limits on their number, size and age.
"""

import enum
import os
import threading
import time
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from numbers import Number
from typing import NamedTuple

from opentelemetry import trace

from hoptrace._protocol.links import handoff_link

_MAX_VALUES = 1024
_MAX_BYTES = 32 * 2**20
_MAX_AGE_NS = 600 * 10**9
_MAX_PARTS = 32
_MAX_TRIVIAL_CHARS = 12
_SEQUENCES = (list, tuple)


class ReturnedValue(NamedTuple):
    """A value, and the turn that returned it. `weight` is its share of the limit on bytes."""

    get: Callable[[], object]
    agent: str
    span: trace.SpanContext
    at_ns: int
    size: int | None
    weight: int

    def link(self) -> trace.Link:
        return handoff_link("value", self.span, self.agent, self.at_ns, self.size)


_entries: OrderedDict[int, ReturnedValue] = OrderedDict()
_total_weight = 0
_lock = threading.RLock()


def remember(value: object, agent: str, span: trace.SpanContext, size: int | None) -> None:
    """Remember a result, and the items of a list or tuple, which may be passed on separately."""
    global _total_weight
    if is_trivial(value) or not span.is_valid:
        return
    now = time.time_ns()
    with _lock:
        if isinstance(value, _SEQUENCES):
            for item in value[:_MAX_PARTS]:
                if not is_trivial(item):
                    _add_entry(item, ReturnedValue(_reference(item), agent, span, now, None, 0))
        # Add the container last, so that no item outlives the entry that carries the weight.
        # A value that could not be measured is assumed to be large.
        _add_entry(
            value,
            ReturnedValue(_reference(value), agent, span, now, size, size or _MAX_BYTES // 64),
        )
        while len(_entries) > _MAX_VALUES or _total_weight > _MAX_BYTES or _oldest_has_expired(now):
            _total_weight -= _entries.popitem(last=False)[1].weight


def _add_entry(value: object, entry: ReturnedValue) -> None:
    global _total_weight
    previous = _entries.pop(id(value), None)
    _entries[id(value)] = entry
    _total_weight += entry.weight - (previous.weight if previous else 0)


def _reference(value: object) -> Callable[[], object]:
    return weakref.ref(value) if type(value).__weakrefoffset__ else lambda: value


def find(arguments: Iterable[object]) -> list[ReturnedValue]:
    """Return an entry for each turn that returned an argument or a part of one, oldest first."""
    if not _entries:
        return []
    cutoff_ns = time.time_ns() - _MAX_AGE_NS
    by_span_id: dict[int, ReturnedValue] = {}
    for argument in arguments:
        for candidate in (argument,) if type(argument) is str else with_parts(argument):
            entry = _entries.get(id(candidate))
            if entry and entry.get() is candidate and entry.at_ns > cutoff_ns:
                by_span_id.setdefault(entry.span.span_id, entry)
                if candidate is argument:
                    break
    return sorted(by_span_id.values(), key=lambda entry: entry.at_ns) if by_span_id else []


def clear() -> None:
    global _total_weight
    with _lock:
        _entries.clear()
        _total_weight = 0


def with_parts(value: object) -> Iterator[object]:
    """Yield the value, and then the first items of a list or tuple or values of a dict."""
    yield value
    if isinstance(value, dict):
        yield from list(islice(value.values(), _MAX_PARTS))
    elif isinstance(value, _SEQUENCES):
        yield from value[:_MAX_PARTS]


def is_trivial(value: object) -> bool:
    """Whether unrelated code could hold this same object, so that its identity proves nothing."""
    if isinstance(value, (str, bytes)):
        return len(value) <= _MAX_TRIVIAL_CHARS and len(value.split()) <= 1
    if isinstance(value, tuple):
        return all(not isinstance(item, tuple) and is_trivial(item) for item in value[:_MAX_PARTS])
    if isinstance(value, list | dict | set | frozenset):
        return not value
    return value is None or isinstance(value, Number | enum.Enum | type)


def _oldest_has_expired(now: int) -> bool:
    return bool(_entries) and next(iter(_entries.values())).at_ns < now - _MAX_AGE_NS


def _reset_lock_after_fork() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_lock_after_fork)

"""Remembers what agents have just returned, so that passing it on is seen as a handoff.

Values are matched by identity, never by content. Lists, dicts and strings cannot be referred to
weakly, so they are kept alive here, within limits on their number, size and age.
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
_MAX_WORD = 12
_SEQUENCES = (list, tuple)


class Returned(NamedTuple):
    get: Callable[[], object]
    agent: str
    span: trace.SpanContext
    at_ns: int
    size: int | None
    weight: int

    def link(self) -> trace.Link:
        return handoff_link("value", self.span, self.agent, self.at_ns, self.size)


_returned: OrderedDict[int, Returned] = OrderedDict()
_weight = 0
_lock = threading.RLock()


def remember(value: object, agent: str, span: trace.SpanContext, size: int | None) -> None:
    """Note the value and, as each may go its own way, the items of a list or tuple."""
    global _weight
    if is_trivial(value) or not span.is_valid:
        return
    now = time.time_ns()
    with _lock:
        if isinstance(value, _SEQUENCES):
            for item in value[:_MAX_PARTS]:
                if not is_trivial(item):
                    _keep(item, Returned(_reference(item), agent, span, now, None, 0))
        # The whole goes in last, so that no part outlives the entry that carries the weight.
        # One too large to measure is taken to be large.
        _keep(value, Returned(_reference(value), agent, span, now, size, size or _MAX_BYTES // 64))
        while len(_returned) > _MAX_VALUES or _weight > _MAX_BYTES or _is_stale(now):
            _weight -= _returned.popitem(last=False)[1].weight


def _keep(value: object, entry: Returned) -> None:
    global _weight
    earlier = _returned.pop(id(value), None)
    _returned[id(value)] = entry
    _weight += entry.weight - (earlier.weight if earlier else 0)


def _reference(value: object) -> Callable[[], object]:
    return weakref.ref(value) if type(value).__weakrefoffset__ else lambda: value


def recall(arguments: Iterable[object]) -> list[Returned]:
    """The turns that returned these arguments or their parts, the latest last."""
    if not _returned:
        return []
    cutoff_ns = time.time_ns() - _MAX_AGE_NS
    found: dict[int, Returned] = {}
    for argument in arguments:
        for candidate in (argument,) if type(argument) is str else with_parts(argument):
            entry = _returned.get(id(candidate))
            if entry and entry.get() is candidate and entry.at_ns > cutoff_ns:
                found.setdefault(entry.span.span_id, entry)
                if candidate is argument:
                    break
    return sorted(found.values(), key=lambda entry: entry.at_ns) if found else []


def forget() -> None:
    global _weight
    with _lock:
        _returned.clear()
        _weight = 0


def with_parts(value: object) -> Iterator[object]:
    yield value
    if isinstance(value, dict):
        yield from list(islice(value.values(), _MAX_PARTS))
    elif isinstance(value, _SEQUENCES):
        yield from value[:_MAX_PARTS]


def is_trivial(value: object) -> bool:
    """Whether unrelated code could well hold the very same object."""
    if isinstance(value, (str, bytes)):
        return len(value) <= _MAX_WORD and len(value.split()) <= 1
    if isinstance(value, tuple):
        return all(not isinstance(item, tuple) and is_trivial(item) for item in value[:_MAX_PARTS])
    if isinstance(value, list | dict | set | frozenset):
        return not value
    return value is None or isinstance(value, Number | enum.Enum | type)


def _is_stale(now: int) -> bool:
    return bool(_returned) and next(iter(_returned.values())).at_ns < now - _MAX_AGE_NS


def _unlock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock)

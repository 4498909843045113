"""Puts back what the other dialects read from a span's content before that expired."""

from collections.abc import Callable, Collection
from functools import cache, partial
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from hoptrace_analysis.dialects.values import MAX_COUNT, record
from hoptrace_analysis.model import Access, Message, Request, Role, Step, Usage
from hoptrace_analysis.spans import EXPIRED, Span

_FROM_JSON: dict[str, Callable[[Any], Any]] = {
    "role": partial(getattr, Role),
    "fallback_role": partial(getattr, Role),
    "transfers_to": tuple,
    "message": Message._make,
    "access": Access._make,
    "usage": Usage._make,
}
STEP_FIELDS = (
    *("role", "fallback_role", "label", "agent", "agent_version", "turn_key", "stage", "task"),
    *("resumes", "transfers_to", "addressee", "message_id", "message", "access"),
    *("input_size", "input_digest", "error", "is_paused", "session", "user", "tags"),
)


def memo_of(span: Span) -> dict[str, Any]:
    return record(span.attributes.get(EXPIRED))


def concerns(scope: str, keys: Collection[str]) -> bool:
    return EXPIRED in keys


def read(span: Span, step: Step) -> None:
    memo = memo_of(span)
    _restore(step, {k: v for k, v in memo.get("step", {}).items() if k in STEP_FIELDS})
    if "request" in memo:
        step.request = step.request or Request(Usage())
        _restore(step.request, memo["request"])


def _restore(target: object, saved: dict[str, Any]) -> None:
    """Anyone can send this attribute, and no later step checks types."""
    for name, value in saved.items():
        is_plain = value is None or name not in _FROM_JSON
        restored = value if is_plain else _FROM_JSON[name](value)
        if not _fits(restored, _hints(type(target))[name]):
            raise ValueError(f"{EXPIRED} has a {name} of the wrong type")
        setattr(target, name, restored)


_hints: Callable[[Any], dict[str, Any]] = cache(get_type_hints)


def _fits(value: Any, hint: Any) -> bool:
    kind, inner = get_origin(hint) or hint, get_args(hint)
    if kind in (UnionType, Union):
        return any(_fits(value, each) for each in inner)
    if type(value) is not kind:
        return False
    if kind is int:
        return bool(0 <= value <= MAX_COUNT)
    if kind in (tuple, dict):  # Of text, here.
        return all(type(each) is str for each in (value.values() if kind is dict else value))
    return not isinstance(value, tuple) or all(map(_fits, value, _hints(kind).values()))

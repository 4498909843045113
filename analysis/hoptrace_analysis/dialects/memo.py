"""Puts back what the other dialects read from a span's content before that expired."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from hoptrace_analysis.dialects.values import record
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
    for name, value in saved.items():
        is_plain = value is None or name not in _FROM_JSON
        setattr(target, name, value if is_plain else _FROM_JSON[name](value))

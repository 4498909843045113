"""Records on a span how an exception ended it: as a failure, or as an early stop."""

import traceback
from types import TracebackType

from opentelemetry import trace

from hoptrace import _settings
from hoptrace._capture.serialize import sanitize
from hoptrace._guard import safe_str
from hoptrace._protocol import control_flow, semconv

_MAX_FRAMES = 20
_MAX_RECENT = 256
_MAX_NESTING = 8
# For each recently recorded exception, by its id: the id of its traceback then, its message, and
# its stack trace. Holding the exception itself would keep the locals of all its frames alive.
_recent: dict[int, tuple[int, str, str]] = {}


def stop_reason(error: BaseException, depth: int = 0) -> str | None:
    """Return why `error` ended a span early, or None if it is a failure."""
    if isinstance(error, SystemExit):
        return control_flow.SIGNAL if error.code in (None, 0) else None
    if isinstance(error, BaseExceptionGroup) and depth < _MAX_NESTING:
        reasons = {stop_reason(each, depth + 1) for each in error.exceptions}
        in_order = (None, control_flow.BUDGET, control_flow.PAUSE, control_flow.SIGNAL)
        return next(reason for reason in in_order if reason in reasons)
    if not isinstance(error, Exception):  # Such as a cancellation or a closed generator.
        return control_flow.SIGNAL
    for base in type(error).__mro__:
        package = str(base.__module__).partition(".")[0]
        if reason := control_flow.EXCEPTIONS.get((package, base.__name__)):
            return reason
    # A framework may wrap the cap's exception in its own.
    cause = error.__cause__ if depth < _MAX_NESTING else None
    is_wrapped = cause is not None and stop_reason(cause, depth + 1) == control_flow.BUDGET
    return control_flow.BUDGET if is_wrapped else None


def is_failure(error: BaseException | None) -> bool:
    return error is not None and stop_reason(error) is None


def record(span: trace.Span, error: BaseException) -> None:
    if reason := stop_reason(error):
        span.set_attributes({semconv.STOPPED: True, semconv.STOP_REASON: reason})
        return
    error_type = type(error).__name__
    details = {"exception.type": error_type}
    summary = error_type
    # An exception's text often quotes the content that caused it.
    if _settings.current.capture_content:
        details["exception.message"] = message = sanitize(safe_str(error))
        summary = f"{error_type}: {message}" if message else error_type
        details["exception.stacktrace"] = _stack_trace(error, summary)
    span.set_attribute(semconv.ERROR_TYPE, error_type)
    span.add_event("exception", details)
    span.set_status(trace.StatusCode.ERROR, summary)


def _stack_trace(error: BaseException, summary: str) -> str:
    """Format an exception once. Doing so at each of the n spans that it ends would cost O(n²)."""
    earlier = _recent.pop(id(error), None)
    if earlier and earlier[1] == summary and _contains(error.__traceback__, earlier[0]):
        text = earlier[2]
    else:
        # If it wraps an exception that an inner span has recorded, leave that one out.
        cause = error.__cause__ or error.__context__
        inner = _recent.get(id(cause)) if cause is not None else None
        is_recorded = cause is not None and inner and _contains(cause.__traceback__, inner[0])
        lines = _format(error, chain=not is_recorded)
        text = sanitize("".join(lines))
    if len(_recent) >= _MAX_RECENT:
        _recent.clear()
    _recent[id(error)] = id(error.__traceback__), summary, text
    return text


def _format(error: BaseException, chain: bool) -> list[str]:
    if chain:
        return traceback.format_exception(error, limit=-_MAX_FRAMES)
    # `format_exception` reads the whole chain even when it is told not to print it.
    frames = traceback.format_tb(error.__traceback__, limit=-_MAX_FRAMES)
    last_line = f"{type(error).__qualname__}: {safe_str(error)}\n"
    return ["Traceback (most recent call last):\n", *frames, last_line]


def _contains(entry: TracebackType | None, entry_id: int) -> bool:
    while entry is not None and id(entry) != entry_id:
        entry = entry.tb_next
    return entry is not None

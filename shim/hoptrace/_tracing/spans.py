"""Starting and ending the shim's spans."""

import os
import sys
import threading
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from opentelemetry import context, trace

from hoptrace import _runtime, _settings
from hoptrace._capture.serialize import clean, encodable
from hoptrace._guard import Guard, describe
from hoptrace._protocol import semconv
from hoptrace._tracing import langchain_parent

Attributes = dict[str, Any]
_STARTING = Guard("start a span")
_ENDING = Guard("end a span")

# The lane in which each recent trace began, oldest first.
_origins: dict[int, str] = {}
_MAX_ORIGINS = 4096


def start(
    name: str,
    attributes: Attributes,
    parent: context.Context | None = None,
    *,
    kind: trace.SpanKind = trace.SpanKind.INTERNAL,
    links: Sequence[trace.Link] = (),
    at_ns: int | None = None,
) -> trace.Span:
    with _STARTING:
        here = attributes[semconv.LANE] = lane()
        if parent is None and (step := langchain_parent.running_step()):
            parent = trace.set_span_in_context(step)
        span = _runtime.tracer().start_span(encodable(name), parent, kind, attributes, links, at_ns)
        if getattr(span, "parent", None) is None:
            _origins[span.get_span_context().trace_id] = here
            if len(_origins) > _MAX_ORIGINS:
                for trace_id in list(_origins)[: _MAX_ORIGINS // 2]:
                    _origins.pop(trace_id, None)
        return span
    return trace.INVALID_SPAN


def end(span: trace.Span, error: BaseException | None = None, at_ns: int | None = None) -> None:
    if error is not None:
        with _ENDING:
            _record(span, error)
    with _ENDING:
        span.end(at_ns)


@contextmanager
def current(span: trace.Span, base: context.Context | None = None) -> Iterator[None]:
    """Make `span` current for a block, then end it with the block's outcome."""
    previous = context.get_current()
    context.attach(trace.set_span_in_context(span, base))
    try:
        yield
    except BaseException as error:
        end(span, error)
        raise
    else:
        end(span)
    finally:
        # Not `detach`, which logs an error if a generator's block ends in another task.
        context.attach(previous)


def under(parent: trace.SpanContext) -> context.Context:
    """A context that holds nothing but this parent."""
    return trace.set_span_in_context(trace.NonRecordingSpan(parent), context.Context())


def in_trace() -> bool:
    is_current = trace.get_current_span().get_span_context().is_valid
    return is_current or langchain_parent.running_step() is not None


def lane() -> str:
    """Names the thread, or the asyncio task, that is running."""
    asyncio = sys.modules.get("asyncio")
    if asyncio is not None and asyncio._get_running_loop() and (task := asyncio.current_task()):
        return f"{os.getpid()}:{task.get_name()}"
    return f"{os.getpid()}:{threading.get_native_id()}"


def began_here(trace_id: int) -> bool:
    return _origins.get(trace_id) == lane()


def is_failure(error: BaseException | None) -> bool:
    if isinstance(error, SystemExit):
        return error.code not in (None, 0)
    return isinstance(error, Exception)


def _record(span: trace.Span, error: BaseException) -> None:
    if not is_failure(error):
        span.set_attribute(semconv.STOPPED, True)
        return
    kind = type(error).__name__
    details = {"exception.type": kind}
    summary = kind
    # An exception's text often quotes the content that it choked on.
    if _settings.current.capture_content:
        details["exception.message"] = message = clean(describe(error))
        details["exception.stacktrace"] = clean(
            "".join(traceback.format_exception(error, limit=-20))
        )
        summary = f"{kind}: {message}" if message else kind
    span.set_attribute(semconv.ERROR_TYPE, kind)
    span.add_event("exception", details)
    span.set_status(trace.StatusCode.ERROR, summary)

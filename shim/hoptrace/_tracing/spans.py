"""Starting and ending the shim's spans."""

import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from opentelemetry import context, trace

from hoptrace import _runtime
from hoptrace._capture.serialize import encodable
from hoptrace._guard import Guard
from hoptrace._protocol import semconv
from hoptrace._tracing import exceptions, langchain_parent

Attributes = dict[str, Any]
_START_GUARD = Guard("start a span")
_END_GUARD = Guard("end a span")

# For each recent trace that began here, oldest first: its thread or task, and whether it is a run.
_root_threads: dict[int, tuple[str, bool]] = {}
_MAX_ROOT_THREADS = 4096


def start(
    name: str,
    attributes: Attributes,
    parent: context.Context | None = None,
    *,
    kind: trace.SpanKind = trace.SpanKind.INTERNAL,
    links: Sequence[trace.Link] = (),
    at_ns: int | None = None,
) -> trace.Span:
    """Start a span, adding the thread to `attributes`. On any error, return an invalid span."""
    with _START_GUARD:
        thread = attributes[semconv.THREAD] = current_thread()
        if parent is None and (step := langchain_parent.running_step()):
            parent = trace.set_span_in_context(step)
        span = _runtime.tracer().start_span(encodable(name), parent, kind, attributes, links, at_ns)
        if getattr(span, "parent", None) is None:
            _root_threads[span.get_span_context().trace_id] = (
                thread,
                semconv.WORKFLOW_NAME in attributes,
            )
            if len(_root_threads) > _MAX_ROOT_THREADS:
                for trace_id in list(_root_threads)[: _MAX_ROOT_THREADS // 2]:
                    _root_threads.pop(trace_id, None)
        return span
    return trace.INVALID_SPAN


def end(span: trace.Span, error: BaseException | None = None, at_ns: int | None = None) -> None:
    """End a span. An `error` marks it as failed or, if that is no failure, as stopped."""
    if error is not None:
        with _END_GUARD:
            exceptions.record(span, error)
    with _END_GUARD:
        span.end(at_ns)


@contextmanager
def use(span: trace.Span, base: context.Context | None = None) -> Iterator[None]:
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


def parent_context(parent: trace.SpanContext) -> context.Context:
    """Return a context that holds only this parent span."""
    return trace.set_span_in_context(trace.NonRecordingSpan(parent), context.Context())


def in_trace() -> bool:
    has_current_span = trace.get_current_span().get_span_context().is_valid
    return has_current_span or langchain_parent.running_step() is not None


def current_thread() -> str:
    """Return an id for the running asyncio task or, if there is none, the running thread."""
    asyncio = sys.modules.get("asyncio")
    if asyncio is not None and asyncio._get_running_loop() and (task := asyncio.current_task()):
        return f"{os.getpid()}:{task.get_name()}"
    return f"{os.getpid()}:{threading.get_native_id()}"


def root_thread(trace_id: int) -> str | None:
    """Return the thread or task in which a recent trace began, if that was in this process."""
    root = _root_threads.get(trace_id)
    return root[0] if root else None


def began_in_this_thread(trace_id: int) -> bool:
    return root_thread(trace_id) == current_thread()


def began_here_without_run(trace_id: int) -> bool:
    root = _root_threads.get(trace_id)
    return root is not None and not root[1]

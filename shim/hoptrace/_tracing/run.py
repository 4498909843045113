"""`run`, which names a run and marks its extent."""

import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar, overload

from opentelemetry import context, trace

from hoptrace._capture.redact import is_secret_name
from hoptrace._capture.serialize import encodable, sanitize
from hoptrace._guard import Guard, warn_once
from hoptrace._protocol import links, semconv
from hoptrace._settings import MASK
from hoptrace._tracing import langchain_parent, open_runs, spans, turns
from hoptrace._tracing.block import DecoratorOrBlock
from hoptrace._tracing.deferred_work import has_outlived_run
from hoptrace._tracing.meter import Meter
from hoptrace._tracing.open_runs import Run, RunState
from hoptrace._tracing.wrap import callable_name, wrap

F = TypeVar("F", bound=Callable[..., Any])
_GUARD = Guard("start a run")


class _RunSpec(NamedTuple):
    """The arguments of `run`."""

    name: str
    session: str | None
    user: str | None
    tags: Mapping[str, object] | None
    max_cost_usd: float | None


@overload
def run(name: F, /) -> F: ...
@overload
def run(
    name: str = "run",
    *,
    session: str | None = None,
    user: str | None = None,
    tags: Mapping[str, object] | None = None,
    max_cost_usd: float | None = None,
) -> DecoratorOrBlock[Run]: ...
def run(
    name: Any = "run",
    *,
    session: str | None = None,
    user: str | None = None,
    tags: Mapping[str, object] | None = None,
    max_cost_usd: float | None = None,
) -> Any:
    """Make a `with` block, or each call of a decorated function, one run of its own.

    Inside another run, it inherits the user, session and tags that it is not given.

    Args:
        max_cost_usd: Once the run has spent this much in this process, its next model call raises
            `BudgetExceeded` and is not sent.
    """
    if max_cost_usd is not None:
        max_cost_usd = float(max_cost_usd)
        if math.isnan(max_cost_usd) or max_cost_usd < 0:
            raise ValueError(f"max_cost_usd must be zero or more, not {max_cost_usd!r}")
    is_bare = callable(name) or isinstance(name, classmethod)
    spec = _RunSpec(callable_name(name) if is_bare else name, session, user, tags, max_cost_usd)

    def decorate(function: Any) -> Any:
        if isinstance(function, classmethod | staticmethod):
            return type(function)(decorate(function.__func__))
        if not callable(function) or inspect.isclass(function):
            raise TypeError(f"@hoptrace.run needs a function or a method, not {function!r}")
        return wrap(function, lambda args, kwargs: _RunInvocation(spec))

    def enter() -> tuple[_RunInvocation, Run]:
        invocation = _RunInvocation(spec)
        return invocation, invocation.run

    return decorate(name) if is_bare else DecoratorOrBlock(decorate, enter)


class _RunInvocation:
    """One run. Creating it starts a new trace, which links to the span that it was begun in."""

    __slots__ = ("_span", "context", "run")

    def __init__(self, spec: _RunSpec) -> None:
        self._span: trace.Span = trace.INVALID_SPAN
        self.context = context.get_current()
        self.run = Run(trace.format_trace_id(0))
        with _GUARD:
            self._start(spec)
        if spec.max_cost_usd is not None and not self._span.is_recording():
            warn_once("cap", "max_cost_usd is not enforced, because tracing is off")

    def _start(self, spec: _RunSpec) -> None:
        caller = _enclosing_span()
        enclosing = caller.get_span_context()
        outer = open_runs.find(enclosing.trace_id)
        labels = (outer.labels if outer else {}) | _label_attributes(spec)
        attributes = labels | {
            semconv.WORKFLOW_NAME: encodable(str(spec.name)),
            semconv.OPERATION: "invoke_workflow",
        }
        # The labels of a trace that began elsewhere are known only to the store.
        inherits = outer is None and not spans.began_here_without_run(enclosing.trace_id)
        if turns.current_turn() is None and _is_receipt(caller):
            # The message's own run must know that its receiver is in another run.
            spans.end(spans.start(f"start run {spec.name}", {semconv.MESSAGE_TAKEN_BY_RUN: True}))
            inherits = True
        span = self._span = spans.start(
            f"invoke_workflow {spec.name}",
            attributes,
            trace.set_span_in_context(trace.INVALID_SPAN),
            links=links.enclosing_links(enclosing, inherits) if enclosing.is_valid else (),
        )
        if span.is_recording():
            self.run = Run(trace.format_trace_id(span.get_span_context().trace_id))
            meter = Meter(spec.max_cost_usd, outer.meter if outer else None)
            open_runs.add(self.run, RunState(labels, meter, span, outer))
            self.context = context.set_value(
                open_runs.RUN_KEY, self.run, turns.context_for_run(span)
            )

    def returns_stream(self, stream: object) -> None:
        pass

    def finish(self, result: object, error: BaseException | None) -> None:
        spans.end(self._span, error)


def _enclosing_span() -> trace.Span:
    """Return the span that a new run begins in, leaving out the runs that the code has outlived."""
    span = langchain_parent.running_step() or trace.get_current_span()
    trace_id = span.get_span_context().trace_id
    if not has_outlived_run(trace_id):
        return span
    state = open_runs.find(trace_id)
    while state is not None and not state.span.is_recording():
        state = state.outer
    return state.span if state else trace.INVALID_SPAN


def _is_receipt(span: Any) -> bool:
    operation = (getattr(span, "attributes", None) or {}).get(semconv.MESSAGING_OPERATION)
    return operation == "receive" or getattr(span, "kind", None) is trace.SpanKind.CONSUMER


def _label_attributes(spec: _RunSpec) -> dict[str, str]:
    labels: dict[str, object] = {
        f"{semconv.TAG_PREFIX}{key}": MASK if is_secret_name(str(key)) else sanitize(str(value))
        for key, value in (spec.tags or {}).items()
    }
    labels |= {semconv.SESSION: spec.session, semconv.USER: spec.user}
    return {key: encodable(str(value)) for key, value in labels.items() if value is not None}

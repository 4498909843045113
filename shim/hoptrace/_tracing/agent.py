"""The `agent` decorator."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar, overload

from opentelemetry import context, trace

from hoptrace import _runtime
from hoptrace._capture import contracts
from hoptrace._capture.arguments import Parameters
from hoptrace._capture.serialize import capture, encodable, fields_of, size_of
from hoptrace._guard import Guard
from hoptrace._messaging import transfer as _transfer
from hoptrace._protocol import semconv
from hoptrace._tracing import returned_values, spans, turns
from hoptrace._tracing.turns import Place, Turn
from hoptrace._tracing.wrap import wrap

F = TypeVar("F", bound=Callable[..., Any])
_TRACING = Guard("trace an agent")


@dataclass(frozen=True, slots=True)
class _Agent:
    name: str
    version: str | None
    accepts: Any
    returns: Any


@overload
def agent(name: F, /) -> F: ...
@overload
def agent(
    name: str | None = None,
    *,
    version: str | int | None = None,
    accepts: Any = None,
    returns: Any = None,
) -> Callable[[F], F]: ...
def agent(
    name: Any = None, *, version: str | int | None = None, accepts: Any = None, returns: Any = None
) -> Any:
    """Make each call a turn of an agent. Use it bare, or with arguments.

    On a class, it traces `__call__` and the public methods, as one agent.

    Args:
        name: The agent's name; by default the function's or the class's.
        version: Recorded on each turn, to compare releases by.
        accepts: A dataclass, TypedDict or Pydantic model that the first argument should fit, or,
            if there is none, each item taken from a `Queue`. A breach is recorded, never raised.
        returns: The same, for the result.
    """

    def decorate(target: Any) -> Any:
        if isinstance(target, classmethod | staticmethod):
            return type(target)(decorate(target.__func__))
        if not callable(target):
            raise TypeError(f"@hoptrace.agent needs a function or a class, not {target!r}")
        _runtime.prepare()
        label = name if isinstance(name, str) and name else name_of(target)
        spec = _Agent(encodable(label), None if version is None else str(version), accepts, returns)
        return _trace_class(target, spec) if inspect.isclass(target) else _trace(target, spec)

    return decorate if name is None or isinstance(name, str) else decorate(name)


def name_of(target: Any) -> str:
    inner = getattr(target, "func", target)
    return str(getattr(inner, "__name__", type(inner).__name__))


def _trace(function: Callable[..., Any], spec: _Agent, *, is_entry: bool = True) -> Any:
    parameters = Parameters(function)

    def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> "_Invocation":
        return _Invocation(spec, parameters, args, kwargs, is_entry)

    traced: Any = wrap(function, begin)
    traced.__hoptrace__ = True
    return traced


def _trace_class(kind: type, spec: _Agent) -> type:
    methods = {
        name: method
        for name in dir(kind)
        if (name == "__call__" or not name.startswith("_"))
        and inspect.isfunction(method := inspect.getattr_static(kind, name))
        # What it inherits from a library, such as Pydantic's `model_dump`, is not its work.
        and (name in vars(kind) or _package(method) == _package(kind))
    }
    if not methods:
        raise TypeError(f"@hoptrace.agent found no public method to trace in {kind.__name__}")
    for name, method in methods.items():
        if hasattr(method, "__hoptrace__"):
            if name in vars(kind):
                continue
            method = method.__wrapped__  # type: ignore[attr-defined]
        setattr(kind, name, _trace(method, spec, is_entry=False))
    return kind


def _package(thing: Any) -> str:
    return str(thing.__module__).partition(".")[0]


class _Invocation:
    __slots__ = ("_spec", "_turn", "context")

    def __init__(
        self,
        spec: _Agent,
        parameters: Parameters,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        is_entry: bool,
    ) -> None:
        self._spec = spec
        self._turn: Turn | None = None
        self.context = context.get_current()
        with _TRACING:
            instance = None if is_entry or not args else id(args[0])
            caller = None if instance is None else turns.current_turn()
            # One method of an agent calling another is still the same turn.
            if caller is None or caller.home.instance != instance:
                self._begin(parameters, parameters.name(args, kwargs), instance)

    def _begin(
        self, parameters: Parameters, arguments: dict[str, Any], instance: int | None
    ) -> None:
        spec = self._spec
        identity = {semconv.OPERATION: "invoke_agent", semconv.AGENT_NAME: spec.name}
        if spec.version is not None:
            identity[semconv.AGENT_VERSION] = spec.version
        attributes = (
            identity | capture(semconv.INPUT, arguments, measured=False)
            if arguments
            else dict(identity)
        )
        if spec.accepts and parameters.first in arguments:
            attributes |= contracts.breach(semconv.INPUT, spec.accepts, arguments[parameters.first])
        parent, links = _sources(spec.name, list(arguments.values()))
        span = spans.start(f"invoke_agent {spec.name}", attributes, parent, links=links)
        turn = self._turn = Turn(spec.name, identity, span)
        turn.instance = instance
        turn.lane = attributes.get(semconv.LANE)
        turn.outer = self.context
        turn.accepts = spec.accepts if parameters.first is None else None
        self.context = turns.enter(Place(turn), span)

    def finish(self, result: object, error: BaseException | None) -> None:
        home = self._turn
        if home is None:
            return
        with _TRACING:
            turn = turns.current_turn()
            if turn is None or turn.home is not home:
                turn = home
            outcome = {} if result is None else capture(semconv.OUTPUT, result, measured=False)
            if error is None and self._spec.returns:
                outcome |= contracts.breach(semconv.OUTPUT, self._spec.returns, result)
            turn.finish(outcome, error)
            if result is not None:
                source = (home.last_job or home) if turn is home else turn
                size = size_of(semconv.OUTPUT, outcome)
                returned_values.remember(result, home.agent, source.span.get_span_context(), size)


def _sources(
    agent: str, arguments: list[object]
) -> tuple[context.Context | None, list[trace.Link]]:
    """Links to where the arguments came from and, with no trace under way, the one to continue."""
    returned = returned_values.recall(arguments)
    messages = _taken_among(arguments)
    transfer = _transfer.take(agent)
    if not (returned or messages or transfer):
        return None, []
    links = [entry.link() for entry in returned] + [link for link, _ in messages]
    source = returned[-1].span if returned else None
    runs = {receipt.trace_id for _, receipt in messages}
    if transfer:
        links.append(transfer)
        source = transfer.context
    # A message's work goes in the message's run, whatever run is open here.
    if len(runs) == 1 and runs != {trace.get_current_span().get_span_context().trace_id}:
        return spans.under(messages[-1][1]), links
    if source is None or spans.in_trace():
        return None, links
    return spans.under(source), links


def _taken_among(arguments: list[object]) -> list[tuple[trace.Link, trace.SpanContext]]:
    """The link and receipt of each message that the caller has taken and now passes on."""
    place = turns.current_place()
    if place is None or not place.taken:
        return []
    passed = {id(part) for argument in arguments for part in returned_values.with_parts(argument)}
    found = [
        t for t in place.taken if passed.intersection(map(id, _parts(t[0], len(place.taken) == 1)))
    ]
    # Equal numbers and words are one object, so one argument stands for one message only.
    found = list({id(taken[0]): taken for taken in reversed(found)}.values())[::-1]
    place.taken[:] = [taken for taken in place.taken if not any(taken is each for each in found)]
    return [(link, receipt) for _, link, receipt in found]


def _parts(item: object, is_only_one: bool) -> Iterable[object]:
    """The item and its fields. Several messages may well share a short word, such as their type."""
    fields = fields_of(item)
    parts = list(returned_values.with_parts(dict(fields) if fields else item))[1:]
    telling = (
        p
        for p in parts
        if (is_only_one and type(p) in (str, int, float)) or not returned_values.is_trivial(p)
    )
    return [item, *telling]

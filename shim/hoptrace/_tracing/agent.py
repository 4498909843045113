"""`agent`, as a decorator and as a block."""

import enum
import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeVar, overload

from opentelemetry import context, trace

from hoptrace import _runtime
from hoptrace._capture import contracts
from hoptrace._capture.arguments import POSITIONAL, Parameters, signature_parameters
from hoptrace._capture.serialize import capture, captured_size, encodable, fields_of
from hoptrace._guard import Guard
from hoptrace._protocol import semconv
from hoptrace._tracing import pending_transfers, returned_values, spans, turns
from hoptrace._tracing.block import DecoratorOrBlock
from hoptrace._tracing.turns import Cursor, ReceivedItem, Turn
from hoptrace._tracing.wrap import callable_name, wrap

F = TypeVar("F", bound=Callable[..., Any])
_GUARD = Guard("trace an agent")
_NO_PARAMETERS = Parameters(lambda: None)


class _NameFunction:
    """Names an agent from the arguments of each call. If that fails, it gives a fixed name."""

    def __init__(self, function: Callable[..., object], fallback: str) -> None:
        self._function = function
        self._fallback = fallback
        # A function such as `lambda self: self.name` is given only the argument that it takes.
        parameters = signature_parameters(function)
        takes_one = len(parameters) == 1 and parameters[0].kind in POSITIONAL
        self._only_parameter = parameters[0].name if takes_one else None

    def __call__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
        with Guard(f"get a name from name=, so the agent is called {self._fallback}"):
            if self._only_parameter is None:
                name = self._function(*args, **kwargs)
            else:
                name = self._function(args[0] if args else kwargs[self._only_parameter])
            if name is None or name == "":
                raise ValueError(f"it returned {name!r}")
            return _name_text(name)
        return self._fallback


@dataclass(frozen=True, slots=True)
class _AgentSpec:
    """The decorator's arguments."""

    name: str | _NameFunction
    version: str | None
    accepts: Any
    returns: Any


@overload
def agent(target: F, /) -> F: ...
@overload
def agent(
    target: str | None = None,
    /,
    *,
    name: str | Callable[..., object] | None = None,
    version: str | int | None = None,
    accepts: Any = None,
    returns: Any = None,
) -> DecoratorOrBlock[None]: ...
def agent(
    target: Any = None,
    /,
    *,
    name: Any = None,
    version: str | int | None = None,
    accepts: Any = None,
    returns: Any = None,
) -> Any:
    """Make each call of a function, or a `with` block, a turn of an agent.

    As a decorator, use it with or without arguments. On a class, it traces `__call__` and the
    public methods, as one agent.

    Args:
        name: The agent's name, which may also be the first argument; by default the function's or
            the class's. It can be a function, which is given each call's arguments.
        version: Recorded on each turn, so that releases can be compared.
        accepts: A dataclass, TypedDict or Pydantic model that the first argument should match. If
            there is no argument, it applies to each item taken from a `Queue`. A violation is
            recorded, never raised.
        returns: The same, for the result.
    """
    if isinstance(target, str | enum.Enum):
        target, name = None, target

    def spec_for(default_name: str) -> _AgentSpec:
        agent_name: str | _NameFunction
        if callable(name):
            agent_name = _NameFunction(name, encodable(default_name))
        else:
            agent_name = _name_text(default_name if name is None or name == "" else name)
        return _AgentSpec(agent_name, None if version is None else str(version), accepts, returns)

    def decorate(target: Any) -> Any:
        if isinstance(target, classmethod | staticmethod):
            return type(target)(decorate(target.__func__))
        if not callable(target):
            raise TypeError(f"@hoptrace.agent needs a function or a class, not {target!r}")
        _runtime.handle_sigterm()
        spec = spec_for(callable_name(target))
        if inspect.isclass(target):
            return _trace_class(target, spec)
        return _trace_function(target, spec)

    def enter() -> tuple[_AgentInvocation, None]:
        spec = replace(spec_for("agent"), returns=None)  # A block has no result to check.
        return _AgentInvocation(spec, _NO_PARAMETERS, (), {}, True), None

    return DecoratorOrBlock(decorate, enter) if target is None else decorate(target)


def _name_text(name: object) -> str:
    return encodable(str(name.value if isinstance(name, enum.Enum) else name))


def _trace_function(
    function: Callable[..., Any], spec: _AgentSpec, *, always_new_turn: bool = True
) -> Any:
    """Wrap a function. `always_new_turn` is false for a decorated class's methods."""
    parameters = Parameters(function)

    def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> "_AgentInvocation":
        return _AgentInvocation(spec, parameters, args, kwargs, always_new_turn)

    traced: Any = wrap(function, begin)
    traced.__hoptrace__ = True
    return traced


def _trace_class(cls: type, spec: _AgentSpec) -> type:
    methods = {
        name: method
        for name in dir(cls)
        if (name == "__call__" or not name.startswith("_"))
        and inspect.isfunction(method := inspect.getattr_static(cls, name))
        # Skip methods that are inherited from a library, such as Pydantic's `model_dump`.
        and (name in vars(cls) or _top_level_package(method) == _top_level_package(cls))
    }
    if not methods:
        raise TypeError(f"@hoptrace.agent found no public method to trace in {cls.__name__}")
    for name, method in methods.items():
        if hasattr(method, "__hoptrace__"):
            if name in vars(cls):
                continue
            method = method.__wrapped__  # type: ignore[attr-defined]
        setattr(cls, name, _trace_function(method, spec, always_new_turn=False))
    return cls


def _top_level_package(definition: Any) -> str:
    return str(definition.__module__).partition(".")[0]


class _AgentInvocation:
    """One call of an agent. Creating it starts the initial turn."""

    __slots__ = ("_spec", "_turn", "context")

    def __init__(
        self,
        spec: _AgentSpec,
        parameters: Parameters,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        always_new_turn: bool,
    ) -> None:
        self._spec = spec
        self._turn: Turn | None = None
        self.context = context.get_current()
        with _GUARD:
            instance_id = None if always_new_turn or not args else id(args[0])
            caller = None if instance_id is None else turns.current_turn()
            # One method of an agent calling another is still the same turn.
            if caller is None or caller.initial.instance_id != instance_id:
                self._start_turn(parameters, args, kwargs, instance_id)

    def _start_turn(
        self,
        parameters: Parameters,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        instance_id: int | None,
    ) -> None:
        spec, arguments = self._spec, parameters.bind(args, kwargs)
        name = spec.name if isinstance(spec.name, str) else spec.name(args, kwargs)
        identity = {semconv.OPERATION: "invoke_agent", semconv.AGENT_NAME: name}
        if parameters.is_method and args and name is spec.name:
            identity[semconv.AGENT_INSTANCE] = f"{id(args[0]):x}"
        if spec.version is not None:
            identity[semconv.AGENT_VERSION] = spec.version
        attributes = (
            identity | capture(semconv.INPUT, arguments, always_measure=False)
            if arguments
            else dict(identity)
        )
        if spec.accepts and parameters.first in arguments:
            attributes |= contracts.check(semconv.INPUT, spec.accepts, arguments[parameters.first])
        parent, links = _find_sources(name, list(arguments.values()), self.context)
        span = spans.start(f"invoke_agent {name}", attributes, parent, links=links)
        turn = self._turn = Turn(name, identity, span)
        turn.instance_id = instance_id
        turn.thread = attributes.get(semconv.THREAD)
        turn.caller_context = self.context
        turn.accepts = spec.accepts if parameters.first is None else None
        self.context = turns.context_with(Cursor(turn), span, self.context)

    def returns_stream(self, stream: object) -> None:
        if turn := self._turn:
            returned_values.remember(stream, turn.agent, turn.first_span, None)

    def finish(self, result: object, error: BaseException | None) -> None:
        initial = self._turn
        if initial is None:
            return
        with _GUARD:
            turn = turns.current_turn() if initial.last_job else initial
            if turn is None or turn.initial is not initial:
                turn = initial
            outcome = (
                {} if result is None else capture(semconv.OUTPUT, result, always_measure=False)
            )
            if error is None and self._spec.returns:
                outcome |= contracts.check(semconv.OUTPUT, self._spec.returns, result)
            turn.finish(outcome, error)
            if result is not None:
                source = (initial.last_job or initial) if turn is initial else turn
                size = captured_size(semconv.OUTPUT, outcome)
                returned_values.remember(
                    result, initial.agent, source.span.get_span_context(), size
                )


def _find_sources(
    agent: str, arguments: list[object], within: context.Context
) -> tuple[context.Context | None, list[trace.Link]]:
    """Find the returned values, messages and transfer that a new turn starts from.

    Return the turn's parent context, or None to use the current one, and a link to each source.
    """
    values = returned_values.find(arguments)
    messages = _pop_messages_among(arguments, within)
    transfer = pending_transfers.pop(agent)
    if not (values or messages or transfer):
        return None, []
    links = [value.link() for value in values] + [message.link for message in messages]
    source = values[-1].span if values else None
    trace_ids = {message.receipt.trace_id for message in messages}
    if transfer:
        links.append(transfer)
        source = transfer.context
    # The work on a message belongs to the message's run, even if another run is open here.
    if len(trace_ids) == 1 and trace_ids != {trace.get_current_span().get_span_context().trace_id}:
        return spans.parent_context(messages[-1].receipt), links
    # A value or a transfer continues its trace only if no trace is under way.
    if source is None or spans.in_trace():
        return None, links
    return spans.parent_context(source), links


def _pop_messages_among(arguments: list[object], within: context.Context) -> list[ReceivedItem]:
    """Remove and return the messages that the caller has received and now passes as arguments."""
    cursor = turns.current_cursor(within)
    if cursor is None or not cursor.received:
        return []
    received = cursor.received
    argument_ids = {id(part) for arg in arguments for part in returned_values.with_parts(arg)}
    matches = [
        message
        for message in received
        if argument_ids.intersection(map(id, _identifying_parts(message.item, len(received) == 1)))
    ]
    # Equal numbers and words can be one object, so an argument matches only its earliest message.
    matches = list({id(message.item): message for message in reversed(matches)}.values())[::-1]
    received[:] = [message for message in received if not any(message is m for m in matches)]
    return matches


def _identifying_parts(item: object, is_only_message: bool) -> Iterable[object]:
    """Return a message and those of its fields that identify it when passed as an argument.

    Several messages may share a number or a short word, such as their type, so those count only if
    there is no other message.
    """
    fields = fields_of(item)
    parts = list(returned_values.with_parts(dict(fields) if fields else item))[1:]
    distinctive_parts = (
        part
        for part in parts
        if (is_only_message and type(part) in (str, int, float))
        or not returned_values.is_trivial(part)
    )
    return [item, *distinctive_parts]

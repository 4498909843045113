"""Traces a user's own message bus, mailbox or event bus."""

import contextlib
import functools
import inspect
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from opentelemetry import context, trace

from hoptrace._guard import Guard
from hoptrace._messaging import message_fields
from hoptrace._messaging.messages import Wait, receive, start_send
from hoptrace._messaging.sent_messages import Sent, SentMessages
from hoptrace._protocol import headers as _headers
from hoptrace._tracing import spans, turns
from hoptrace._tracing.proxy import Around, Call, Proxy

_TRACING = Guard("trace a bus")
_SENDS = ("send", "send_message", "broadcast", "publish", "emit", "post")
_RECEIVES = ("receive", "receive_message", "receive_messages", "get_messages", "recv", "poll")
_PAYLOAD = ("message", "msg", "payload", "data", "content", "body", "event")
_TOPIC = ("topic", "channel", "event_type", "event_name", "subject")
_ABSENT = object()
# Beside carried headers: what the field was, if it was no dict.
_WAS = "hoptrace-was"
_EVERYONE = ("*", "all", "broadcast", "everyone")
# While a send is under way: its bus and headers, for handlers that it calls there and then.
_SENDING = context.create_key("hoptrace-bus-send")


class Bus(Proxy):
    """Wraps your own bus, and behaves as it does. Receivers get what they would have got untraced.

    It traces the methods `send`, `broadcast`, `publish`, `receive` (of one message or a list) and
    `subscribe`, plain or async.

    Args:
        bus: The object to wrap.
        name: What to call it in traces.
        carry: For a bus between processes: a field of its messages that holds a dict, such as
            `"metadata"`. The trace context travels there, and is taken out again on receipt.
    """

    _name: str
    _carry: str | None
    _sent: SentMessages

    def __init__(self, bus: object, name: str = "bus", *, carry: str | None = None) -> None:
        if not any(hasattr(bus, method) for method in (*_SENDS, *_RECEIVES, "subscribe")):
            raise TypeError(f"hoptrace.Bus found no send, publish, receive or subscribe in {bus!r}")
        super().__init__(bus)
        vars(self).update(_name=name, _carry=carry, _sent=SentMessages())

    def _around(self, method: str) -> Callable[[Call], Around] | None:
        if method in _SENDS:
            return functools.partial(self._send, method)
        if method in _RECEIVES:
            return self._receive
        return self._subscribe if method in ("subscribe", "on") else None

    def _send(self, method: str, call: Call) -> Around:
        started = None
        with _TRACING:
            started = self._start_send(method, call)
        if started is None:
            return (yield call.arguments())
        span, sent, message = started
        with spans.current(span, context.set_value(_SENDING, (self, sent.headers))):
            try:
                with self._carried(message, sent.headers):
                    result = yield call.arguments()
            except Exception:
                self._sent.remove(sent)
                raise
        with _TRACING:
            self._sent.add(message, sent)  # Again, since the bus may have given it an id.
        return result

    @contextlib.contextmanager
    def _carried(self, message: Any, headers: dict[str, str]) -> Iterator[None]:
        """The message holds the headers only while it is being sent."""
        fields = message_fields.fields(message)
        if self._carry is None or not fields:
            yield
            return
        own = fields.get(self._carry, _ABSENT)
        kept = own if isinstance(own, dict) else {_WAS: "absent" if own is _ABSENT else "null"}
        with _TRACING:
            _set_field(message, self._carry, kept | headers)
        try:
            yield
        finally:
            with _TRACING:
                _set_field(message, self._carry, own)

    def _start_send(self, method: str, call: Call) -> tuple[Any, Sent, Any]:
        name = _payload_name(call)
        message = call.named[name] if name else None
        fields = message_fields.fields(message)
        others = {key: value for key, value in call.named.items() if key != name}
        to = message_fields.first(others, message_fields.TO) or message_fields.first(
            fields, message_fields.TO
        )
        topic = message_fields.first(
            others, (*_TOPIC, *(others if method in ("publish", "emit") else ()))
        )
        if method == "broadcast" or to in _EVERYONE:
            to = None
        span, headers = start_send(message, to, topic or self._name, message_fields.labels(others))
        sent = Sent(headers, to)
        self._sent.add(message, sent)
        return span, sent, message

    def _receive(self, call: Call) -> Around:
        wait = Wait(blocks="timeout" in call.named)
        try:
            result = yield call.arguments()
        except BaseException as error:
            wait.failed(error)
            raise
        names = {name: value for name, value in call.named.items() if isinstance(value, str)}
        mailbox = next(iter(names.values()), None) or _agent()
        if inspect.isgenerator(result):
            wait.took([])
            return self._each(result, mailbox)
        with _TRACING:
            messages = (
                result if isinstance(result, list | deque) else [] if result is None else [result]
            )
            wait.took([(message, self._headers_of(message, mailbox)) for message in messages])
        return result

    def _each(self, messages: Iterator[Any], mailbox: str | None) -> Iterator[Any]:
        for message in messages:
            with _TRACING:
                Wait(blocks=False).took([(message, self._headers_of(message, mailbox))])
            yield message

    _receive.is_wait = True  # type: ignore[attr-defined]

    def _headers_of(self, message: object, receiver: str | None) -> dict[str, str] | None:
        carried = message_fields.fields(message).get(self._carry) if self._carry else None
        if isinstance(carried, dict) and "traceparent" in carried:
            headers = {name: carried.pop(name) for name in _headers.NAMES if name in carried}
            if was := carried.pop(_WAS, None):
                _set_field(message, self._carry or "", _ABSENT if was == "absent" else None)
            # Other receivers of a broadcast may be handed this very object.
            self._sent.add(message, Sent(headers, None))
        return self._sent.take(message, receiver)

    def _subscribe(self, call: Call) -> Around:
        with _TRACING:
            for name, handler in call.named.items():
                if callable(handler) and not inspect.isclass(handler):
                    call.named[name] = self._traced_handler(handler)
        return (yield call.arguments())

    def _traced_handler(self, handler: Callable[..., Any]) -> Callable[..., Any]:
        def receipt(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            with _TRACING:
                events = reversed((*args, *kwargs.values()))
                found = next(
                    filter(None, (self._headers_of(e, str(id(handler))) for e in events)), None
                )
                sending: Any = context.get_value(_SENDING)
                is_direct = sending and sending[0] is self and _is_current(sending[1])
                return _as_subscriber(sending[1] if is_direct else found)
            return contextlib.nullcontext()

        def plain(wrapped: Any, _: object, args: Any, kwargs: Any) -> Any:
            with receipt(args, kwargs):
                return wrapped(*args, **kwargs)

        async def awaited(wrapped: Any, _: object, args: Any, kwargs: Any) -> Any:
            with receipt(args, kwargs):
                return await wrapped(*args, **kwargs)

        import wrapt

        # It equals the handler and has its attributes, so the bus can use and remove it as ever.
        is_async = inspect.iscoroutinefunction(handler) or inspect.iscoroutinefunction(
            type(handler).__call__
        )
        traced: Callable[..., Any] = wrapt.FunctionWrapper(handler, awaited if is_async else plain)
        return traced


def _is_current(headers: dict[str, str]) -> bool:
    """Whether that send is still under way, and not just the one that started this thread."""
    return bool(headers) and trace.get_current_span().is_recording()


@contextlib.contextmanager
def _as_subscriber(headers: dict[str, str] | None) -> Iterator[None]:
    """A handler is no part of the turn that published, even if it runs within that call."""
    origin = _headers.read(headers)
    previous = context.get_current()
    if origin is not None:
        context.attach(turns.without_turn(origin.span))
    try:
        with receive(headers):
            yield
    finally:
        context.attach(previous)


def _agent() -> str | None:
    turn = turns.current_turn()
    return turn.agent if turn else None


def _payload_name(call: Call) -> str | None:
    """The argument that is the message: by its name, else the last record, else the last."""
    records = [name for name, value in call.named.items() if message_fields.fields(value)]
    return call.pick(_PAYLOAD) or next(reversed(records or list(call.named)), None)


def _set_field(message: Any, name: str, value: object) -> None:
    if isinstance(message, dict):
        message.pop(name) if value is _ABSENT else message.update({name: value})
    elif value is _ABSENT:
        object.__delattr__(message, name)
    else:
        object.__setattr__(message, name, value)

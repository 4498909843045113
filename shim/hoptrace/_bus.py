"""Traces a user's own message bus, mailbox or event bus."""

import contextlib
import copy
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

from opentelemetry import context, trace

from hoptrace import _headers, _labels, _spans, _turns
from hoptrace._guard import Guard
from hoptrace._messages import Wait, receive, start_send
from hoptrace._proxy import Around, Call, Proxy
from hoptrace._sent import Sent, SentMessages

_TRACING = Guard("trace a bus")
_SENDS = ("send", "send_message", "broadcast", "publish", "emit", "post")
_RECEIVES = ("receive", "receive_message", "receive_messages", "get_messages", "recv", "poll")
_PAYLOAD = ("message", "msg", "payload", "data", "content", "body", "event")
_TOPIC = ("topic", "channel", "event_type", "event_name", "subject")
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
    _handlers: dict[object, Callable[..., Any]]

    def __init__(self, bus: object, name: str = "bus", *, carry: str | None = None) -> None:
        if not any(hasattr(bus, method) for method in (*_SENDS, *_RECEIVES, "subscribe")):
            raise TypeError(f"hoptrace.Bus found no send, publish, receive or subscribe in {bus!r}")
        super().__init__(bus)
        vars(self).update(_name=name, _carry=carry, _sent=SentMessages(), _handlers={})

    def _around(self, method: str) -> Callable[[Call], Around] | None:
        if method in _SENDS:
            return functools.partial(self._send, method)
        if method in _RECEIVES:
            return self._receive
        return self._subscribe if method in ("subscribe", "unsubscribe", "on", "off") else None

    def _send(self, method: str, call: Call) -> Around:
        started = None
        with _TRACING:
            started = self._start_send(method, call)
        if started is None:
            return (yield call.arguments())
        span, sent = started
        with _spans.current(span, context.set_value(_SENDING, (self, sent.headers))):
            try:
                return (yield call.arguments())
            except Exception:
                self._sent.remove(sent)
                raise

    def _start_send(self, method: str, call: Call) -> tuple[Any, Sent]:
        name = _payload_name(call)
        message = call.named[name] if name else None
        fields = _labels.fields(message)
        others = {key: value for key, value in call.named.items() if key != name}
        to = _labels.first(others, _labels.TO) or _labels.first(fields, _labels.TO)
        topic = _labels.first(others, (*_TOPIC, *(others if method in ("publish", "emit") else ())))
        if method == "broadcast" or to in _EVERYONE:
            to = None
        span, headers = start_send(message, to, topic or self._name, _labels.labels(others))
        sent = Sent(headers, to)
        if self._carry and name and fields:
            call.named[name] = _with_field(
                message, self._carry, (fields.get(self._carry) or {}) | headers
            )
        else:
            self._sent.add(message, sent)
        return span, sent

    def _receive(self, call: Call) -> Around:
        wait = Wait(blocks="timeout" in call.named)
        try:
            result = yield call.arguments()
        except BaseException as error:
            wait.failed(error)
            raise
        with _TRACING:
            messages = result if type(result) is list else [] if result is None else [result]
            mailbox = _labels.first(call.named, tuple(call.named)[:1]) or _agent()
            wait.took([(message, self._headers_of(message, mailbox)) for message in messages])
        return result

    _receive.is_wait = True  # type: ignore[attr-defined]

    def _headers_of(self, message: object, receiver: str | None) -> dict[str, str] | None:
        carried = _labels.fields(message).get(self._carry) if self._carry else None
        if isinstance(carried, dict) and "traceparent" in carried:
            headers = {name: carried.pop(name) for name in _headers.NAMES if name in carried}
            # Other receivers of a broadcast may be handed this very object.
            self._sent.add(message, Sent(headers, None))
        return self._sent.take(message, receiver)

    def _subscribe(self, call: Call) -> Around:
        with _TRACING:
            for name, handler in call.named.items():
                if callable(handler) and not inspect.isclass(handler):
                    # The same wrapper each time, so that it can be unsubscribed.
                    if handler not in self._handlers:
                        self._handlers[handler] = self._traced_handler(handler)
                    call.named[name] = self._handlers[handler]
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

        @functools.wraps(handler)
        def plain(*args: Any, **kwargs: Any) -> Any:
            with receipt(args, kwargs):
                return handler(*args, **kwargs)

        @functools.wraps(handler)
        async def awaited(*args: Any, **kwargs: Any) -> Any:
            with receipt(args, kwargs):
                return await handler(*args, **kwargs)

        return awaited if inspect.iscoroutinefunction(handler) else plain


def _is_current(headers: dict[str, str]) -> bool:
    """Whether that send is still under way, and not just the one that started this thread."""
    return bool(headers) and trace.get_current_span().is_recording()


@contextlib.contextmanager
def _as_subscriber(headers: dict[str, str] | None) -> Iterator[None]:
    """A handler is no part of the turn that published, even if it runs within that call."""
    origin = _headers.read(headers)
    previous = context.get_current()
    if origin is not None:
        context.attach(_turns.without_turn(origin.span))
    try:
        with receive(headers):
            yield
    finally:
        context.attach(previous)


def _agent() -> str | None:
    turn = _turns.current_turn()
    return turn.agent if turn else None


def _payload_name(call: Call) -> str | None:
    """The argument that is the message: by its name, else the last record, else the last."""
    records = [name for name, value in call.named.items() if _labels.fields(value)]
    return call.pick(_PAYLOAD) or next(reversed(records or list(call.named)), None)


def _with_field(message: Any, name: str, value: object) -> Any:
    if isinstance(message, dict):
        return message | {name: value}
    changed = copy.copy(message)
    object.__setattr__(changed, name, value)
    return changed

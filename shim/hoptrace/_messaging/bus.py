"""Traces a user's own message bus, mailbox or event bus."""

import contextlib
import functools
import inspect
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from opentelemetry import context, trace

from hoptrace import _settings
from hoptrace._guard import Guard
from hoptrace._messaging import message_fields
from hoptrace._messaging.messages import ReceiveAttempt, dead_letter, receive, start_send
from hoptrace._messaging.sent_messages import SendRecord, SentMessages, find
from hoptrace._protocol import headers as _headers
from hoptrace._tracing import spans, turns
from hoptrace._tracing.proxy import Interception, MethodCall, Proxy

_GUARD = Guard("trace a bus")
# The method names, parameter names and recipients that buses commonly use.
_METHODS = {
    **dict.fromkeys(("send", "send_message", "post"), "send"),
    "broadcast": "broadcast",
    **dict.fromkeys(("publish", "emit"), "publish"),
    **dict.fromkeys(
        ("receive", "receive_message", "receive_messages", "get_messages", "recv", "poll"),
        "receive",
    ),
    **dict.fromkeys(("subscribe", "on"), "subscribe"),
    "dead_letter": "dead_letter",
}
_PAYLOAD_PARAMETERS = ("message", "msg", "payload", "data", "content", "body", "event", "text")
_TOPIC_PARAMETERS = ("topic", "channel", "event_type", "event_name", "subject")
# Any other argument may be a message's text, as the subject of an email is.
_CERTAIN_TOPIC_PARAMETERS = ("topic", "channel", "event_type", "event_name", "event")
_REASON_PARAMETERS = ("reason", "error", "exception", "exc", "cause", "why")
_BROADCAST_RECIPIENTS = ("*", "all", "broadcast", "everyone")
_ABSENT = object()
# Holds the bus and the headers during a send, for handlers that the send calls directly.
_ACTIVE_SEND_KEY = context.create_key("hoptrace-bus-send")


class Bus(Proxy):
    """Wraps your own bus, and behaves as it does. Receivers get their messages unchanged.

    It traces the methods `send`, `broadcast`, `publish`, `receive` (of one message or a list),
    `subscribe` and `dead_letter`, plain or async.

    Args:
        bus: The object to wrap.
        name: What to call it in traces.
        carry: For a bus between processes: a field of its messages that holds a dict, such as
            `"metadata"`. The trace context travels there, and is removed on receipt.
        methods: Methods of other names, each mapped to the one above that it is like, as in
            `{"drain": "receive"}`, or to None to leave it untraced.
    """

    _ROLES = _METHODS
    _name: str
    _carry: str | None
    _sent: SentMessages

    def __init__(
        self,
        bus: object,
        name: str = "bus",
        *,
        carry: str | None = None,
        methods: Mapping[str, str | None] | None = None,
    ) -> None:
        super().__init__(bus, methods)
        vars(self).update(_name=name, _carry=carry, _sent=SentMessages())

    def _interceptor_for(self, role: str) -> Callable[[MethodCall], Interception]:
        others = {
            "receive": self._receive,
            "subscribe": self._subscribe,
            "dead_letter": self._dead_letter,
        }
        return others.get(role) or functools.partial(self._send, role)

    def _send(self, method: str, call: MethodCall) -> Interception:
        new_send = None
        with _GUARD:
            new_send = self._start_send(method, call)
        if new_send is None:
            return (yield call.arguments())
        span, record, message = new_send
        with spans.use(span, context.set_value(_ACTIVE_SEND_KEY, (self, record.headers))):
            try:
                with self._carrying_headers(message, record.headers):
                    result = yield call.arguments()
            except Exception:
                self._sent.remove(record)
                raise
        with _GUARD:
            self._sent.add(message, record)  # Index it again: the bus may have added an id.
        return result

    @contextlib.contextmanager
    def _carrying_headers(self, message: Any, headers: dict[str, str]) -> Iterator[None]:
        """Put the headers in the message's `carry` field, and restore the field after the send."""
        fields = message_fields.read(message)
        if self._carry is None or not fields:
            yield
            return
        original = fields.get(self._carry, _ABSENT)
        marker = _headers.FIELD_WAS_ABSENT if original is _ABSENT else _headers.FIELD_WAS_NULL
        carrier = original if isinstance(original, dict) else {_headers.ORIGINAL_FIELD: marker}
        with _GUARD:
            _set_field(message, self._carry, carrier | headers)
        try:
            yield
        finally:
            with _GUARD:
                _set_field(message, self._carry, original)

    def _start_send(self, method: str, call: MethodCall) -> tuple[Any, SendRecord, Any]:
        name = _payload_parameter(call)
        message = call.named[name] if name else None
        fields = message_fields.read(message)
        other_arguments = {key: value for key, value in call.named.items() if key != name}
        to = message_fields.first_label(other_arguments, message_fields.RECIPIENT_FIELDS)
        to = to or message_fields.first_label(fields, message_fields.RECIPIENT_FIELDS)
        topic = message_fields.first_label(other_arguments, _topic_parameters(method, call))
        if method == "broadcast" or to in _BROADCAST_RECIPIENTS:
            to = None
        span, headers = start_send(
            message, to, topic or self._name, message_fields.label_attributes(other_arguments)
        )
        record = SendRecord(headers, to)
        self._sent.add(message, record)
        return span, record, message

    def _receive(self, call: MethodCall) -> Interception:
        attempt = ReceiveAttempt(blocks="timeout" in call.named)
        try:
            result = yield call.arguments()
        except BaseException as error:
            attempt.failed(error)
            raise
        text_arguments = [value for value in call.named.values() if isinstance(value, str)]
        mailbox = next(iter(text_arguments), None) or _current_agent()
        if inspect.isgenerator(result):
            attempt.succeeded([])
            return self._receive_each(result, mailbox)
        with _GUARD:
            messages = (
                result if isinstance(result, list | deque) else [] if result is None else [result]
            )
            attempt.succeeded(
                [(message, self._find_headers(message, mailbox)) for message in messages]
            )
        return result

    _receive.is_wait = True  # type: ignore[attr-defined]

    def _receive_each(self, messages: Iterator[Any], mailbox: str | None) -> Iterator[Any]:
        for message in messages:
            with _GUARD:
                ReceiveAttempt(blocks=False).succeeded(
                    [(message, self._find_headers(message, mailbox))]
                )
            yield message

    def _find_headers(self, message: object, receiver: str | None) -> dict[str, str] | None:
        """Return the headers of a received message's send, removing any that it carries."""
        carrier = message_fields.read(message).get(self._carry) if self._carry else None
        if isinstance(carrier, dict) and "traceparent" in carrier:
            headers = {name: carrier.pop(name) for name in _headers.NAMES if name in carrier}
            if marker := carrier.pop(_headers.ORIGINAL_FIELD, None):
                original = _ABSENT if marker == _headers.FIELD_WAS_ABSENT else None
                _set_field(message, self._carry or "", original)
            # Other receivers of a broadcast may get this same object, now without its headers.
            self._sent.add(message, SendRecord(headers, None))
        return self._sent.match(message, receiver)

    def _dead_letter(self, call: MethodCall) -> Interception:
        with _GUARD:
            reason = call.named.get(call.first_present(_REASON_PARAMETERS) or "")
            for message in call.named.values():
                carrier = message_fields.read(message).get(self._carry) if self._carry else None
                is_carried = isinstance(carrier, dict) and "traceparent" in carrier
                if headers := carrier if is_carried else find(message, [self._sent]):
                    dead_letter(headers, reason)
                    break
        return (yield call.arguments())

    def _subscribe(self, call: MethodCall) -> Interception:
        with _GUARD:
            for name, handler in call.named.items():
                if callable(handler) and not inspect.isclass(handler):
                    call.named[name] = self._wrap_handler(handler)
        return (yield call.arguments())

    def _wrap_handler(self, handler: Callable[..., Any]) -> Callable[..., Any]:
        def receiving(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            with _GUARD:
                events = reversed((*args, *kwargs.values()))
                matches = (self._find_headers(event, str(id(handler))) for event in events)
                matched_headers = next(filter(None, matches), None)
                active_send: Any = context.get_value(_ACTIVE_SEND_KEY)
                is_direct = (
                    active_send and active_send[0] is self and _is_send_in_progress(active_send[1])
                )
                return _receive_as_subscriber(active_send[1] if is_direct else matched_headers)
            return contextlib.nullcontext()

        def call_handler(wrapped: Any, _: object, args: Any, kwargs: Any) -> Any:
            with receiving(args, kwargs):
                return wrapped(*args, **kwargs)

        async def await_handler(wrapped: Any, _: object, args: Any, kwargs: Any) -> Any:
            with receiving(args, kwargs):
                return await wrapped(*args, **kwargs)

        import wrapt  # Imported here, so that `import hoptrace` stays fast.

        is_async = inspect.iscoroutinefunction(handler) or inspect.iscoroutinefunction(
            type(handler).__call__
        )
        # The wrapper equals the handler and has its attributes, so the bus can still remove it.
        traced: Callable[..., Any] = wrapt.FunctionWrapper(
            handler, await_handler if is_async else call_handler
        )
        return traced


def _is_send_in_progress(headers: dict[str, str]) -> bool:
    """Whether the send is still in progress, rather than a past one that started this thread."""
    return bool(headers) and trace.get_current_span().is_recording()


@contextlib.contextmanager
def _receive_as_subscriber(headers: dict[str, str] | None) -> Iterator[None]:
    """Receive a message outside the publisher's turn, even if the handler runs inside its call."""
    origin = _headers.parse(headers)
    previous = context.get_current()
    if origin is not None:
        context.attach(turns.context_without_turn(origin.span))
    try:
        with receive(headers):
            yield
    finally:
        context.attach(previous)


def _current_agent() -> str | None:
    turn = turns.current_turn()
    return turn.agent if turn else None


def _topic_parameters(method: str, call: MethodCall) -> tuple[str, ...]:
    """Return the parameters that may hold the topic, most likely first."""
    if not _settings.current.capture_content:
        return _CERTAIN_TOPIC_PARAMETERS
    return (*_TOPIC_PARAMETERS, *call.named) if method == "publish" else _TOPIC_PARAMETERS


def _payload_parameter(call: MethodCall) -> str | None:
    """Find the message's parameter: by name, or else the last with fields, or else the last."""
    records = [name for name, value in call.named.items() if message_fields.read(value)]
    fallbacks = records or list(call.named)
    return call.first_present(_PAYLOAD_PARAMETERS) or next(reversed(fallbacks), None)


def _set_field(message: Any, name: str, value: object) -> None:
    if isinstance(message, dict):
        message.pop(name) if value is _ABSENT else message.update({name: value})
    elif value is _ABSENT:
        object.__delattr__(message, name)
    else:
        object.__setattr__(message, name, value)

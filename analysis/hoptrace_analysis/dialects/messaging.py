"""OpenTelemetry's messaging conventions."""

from hoptrace._protocol import semconv
from hoptrace_analysis.model import Role, Step
from hoptrace_analysis.model.attributes import count, text
from hoptrace_analysis.model.span import Kind, Span

_OLD_OPERATION = "messaging.operation"
_BY_OPERATION = {
    "create": Role.SEND,
    "send": Role.SEND,
    "publish": Role.SEND,
    "receive": Role.RECEIVE,
    "process": Role.PROCESS,
    "deliver": Role.PROCESS,
    "settle": Role.OTHER,
}
_BY_KIND: dict[int, Role] = {Kind.PRODUCER: Role.SEND, Kind.CONSUMER: Role.PROCESS}


def read(span: Span, step: Step) -> None:
    attributes = span.attributes
    role = _BY_KIND.get(span.kind)
    if semconv.MESSAGING_OPERATION in attributes or _OLD_OPERATION in attributes:
        operation = text(attributes, semconv.MESSAGING_OPERATION, _OLD_OPERATION)
        role = _BY_OPERATION.get(operation or "", role)
    if role is None:
        return
    step.role = role
    step.label = text(attributes, semconv.DESTINATION, "messaging.destination")
    step.message_id = text(attributes, semconv.MESSAGE_ID, "messaging.message_id")
    step.input_size = count(
        attributes, semconv.MESSAGE_SIZE, "messaging.message.payload_size_bytes"
    )

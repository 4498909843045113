"""An explicit handoff of control."""

from opentelemetry import trace

from hoptrace._capture.serialize import encodable
from hoptrace._guard import Guard
from hoptrace._messaging.messages import start_send
from hoptrace._protocol import semconv
from hoptrace._protocol.links import handoff_link
from hoptrace._tracing import spans

_TRACING = Guard("trace a transfer")
_MAX_WAITING = 1024
# By thread or task, and agent: the transfer that the agent's next turn there takes up.
_waiting: dict[tuple[str, str], trace.Link] = {}


def transfer(to: str, task: object = None, context: object = None) -> dict[str, str]:
    """Record that the running agent passes control to the agent `to`, with a task and its context.

    That agent's next turn in this thread or task takes it up. For a turn elsewhere, pass the
    returned headers to `receive`.
    """
    with _TRACING:
        target = encodable(str(to))
        details = {semconv.TRANSFER_TARGET: target, semconv.TRANSFER_MODE: "pass_control"}
        span, headers = start_send({"task": task, "context": context}, target, None, details)
        spans.end(span)
        if headers:
            link = handoff_link("message", span.get_span_context(), None, None, None)
            _waiting[spans.lane(), target] = link
            if len(_waiting) > _MAX_WAITING:
                _waiting.pop(next(iter(_waiting)), None)
        return headers
    return {}


def take(agent: str) -> trace.Link | None:
    return _waiting.pop((spans.lane(), agent), None) if _waiting else None

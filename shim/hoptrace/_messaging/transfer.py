"""`transfer`: an explicit handoff of control from one agent to another."""

from hoptrace._capture.serialize import encodable
from hoptrace._guard import Guard
from hoptrace._messaging.messages import start_send
from hoptrace._protocol import semconv
from hoptrace._protocol.links import handoff_link
from hoptrace._tracing import pending_transfers, spans

_GUARD = Guard("trace a transfer")


def transfer(
    to: str, task: object = None, context: object = None, *, sender: str | None = None
) -> dict[str, str]:
    """Record that the running agent passes control to the agent `to`, with a task and its context.

    That agent's next turn in this thread or task receives the transfer. For a turn elsewhere, pass
    the returned headers to `receive`. An orchestrator that routes between its agents can name the
    one that passes control as `sender`.
    """
    with _GUARD:
        target = encodable(str(to))
        attributes = {semconv.TRANSFER_TARGET: target, semconv.TRANSFER_MODE: "pass_control"}
        span, headers = start_send(
            {"task": task, "context": context}, target, None, attributes, sender
        )
        spans.end(span)
        if headers:
            link = handoff_link("message", span.get_span_context(), None, None, None)
            pending_transfers.add(target, link)
        return headers
    return {}

"""Transfers that have been recorded, and are waiting for the next turn of their target agent."""

from opentelemetry import trace

from hoptrace._tracing import spans

_MAX_PENDING = 1024
# The link to each transfer's span, by thread and target agent, oldest first.
_pending: dict[tuple[str, str], trace.Link] = {}


def add(agent: str, link: trace.Link) -> None:
    """Keep `link` for the agent's next turn in this thread or task."""
    _pending[spans.current_thread(), agent] = link
    if len(_pending) > _MAX_PENDING:
        _pending.pop(next(iter(_pending)), None)


def pop(agent: str) -> trace.Link | None:
    """Remove and return the transfer to `agent` in this thread or task, if there is one."""
    return _pending.pop((spans.current_thread(), agent), None) if _pending else None

"""What hoptrace's own shim adds to the conventions."""

import hashlib
from collections.abc import Collection
from typing import Any

from hoptrace import _names
from hoptrace_analysis.dialects.otel import valid_links
from hoptrace_analysis.dialects.values import count, number, text
from hoptrace_analysis.model import Access, Channel, Link, Message, Role, Step
from hoptrace_analysis.spans import Span

_LINK_CHANNELS = {
    channel.value: channel for channel in (Channel.MESSAGE, Channel.STATE, Channel.VALUE)
}
_MESSAGE = (
    _names.MESSAGE_TYPE,
    _names.MESSAGE_SCHEMA_VERSION,
    _names.MESSAGE_REPLY_TO,
    _names.MESSAGE_TASK_ID,
)
_VERSIONS = (_names.STATE_VERSION, _names.STATE_BASED_ON, _names.STATE_REPLACES)
_INPUT_SIZE = _names.INPUT + _names.SIZE
_INPUT_DIGEST = _names.INPUT + _names.DIGEST
_ON_OTHERS_SPANS = (_names.COST, _INPUT_DIGEST, _names.INPUT)


def concerns(scope: str, keys: Collection[str]) -> bool:
    return scope == _names.SCOPE or any(key in keys for key in _ON_OTHERS_SPANS)


def read(span: Span, step: Step) -> None:
    attributes = span.attributes
    if step.role is Role.TOOL and (cost := number(attributes.get(_names.COST))) is not None:
        step.cost_usd = cost if cost >= 0 else None
    if _INPUT_DIGEST in attributes:  # Also on others' spans, whose content it cut or withheld.
        step.input_size = count(attributes, _INPUT_SIZE)
        step.input_digest = text(attributes, _INPUT_DIGEST)
    elif isinstance(whole := attributes.get(_names.INPUT), str):
        data = whole.encode()
        step.input_size, step.input_digest = len(data), hashlib.sha256(data).hexdigest()[:16]
    if span.scope != _names.SCOPE:
        return
    step.lane = text(attributes, _names.LANE)
    step.agent = step.agent or text(attributes, _names.AGENT_NAME)
    step.addressee = text(attributes, _names.MESSAGE_TO)
    step.links = tuple(_link(link) for link in valid_links(span))
    if step.role is Role.SEND:
        step.message = Message(*(text(attributes, name) for name in _MESSAGE))
    if step.role is Role.AGENT:
        step.turn_key = text(attributes, _names.TURN_ID) or span.span_id
        step.is_idle = attributes.get(_names.TURN_IDLE) is True
    elif step.role is Role.SCORE:
        step.addressee = text(attributes, _names.SCORE_AGENT)
    elif operation := text(attributes, _names.STATE_OPERATION):
        step.role = Role.STATE_READ if operation in ("read", "search") else Role.STATE_WRITE
        step.access = access = _access(operation, attributes)
        step.label = f"{access.store}[{access.key}]" if access.key else access.store
    elif target := text(attributes, _names.TRANSFER_TARGET):
        step.transfers_to = (target,)
    elif status := text(attributes, _names.MESSAGE_STATUS):
        step.role, step.message_status = Role.SETTLE, status
        if status == "failed":
            step.error = (
                f"dead-lettered: {text(attributes, _names.MESSAGE_REASON) or 'no reason given'}"
            )
    elif _names.MESSAGE_CARRIED in attributes:
        step.message_status = "delivered"
    elif _names.DROPPED_SPANS in attributes:
        step.role, step.label = Role.SETUP, text(attributes, _names.DROPPED_CAUSE)
        step.value = count(attributes, _names.DROPPED_SPANS)
    elif _names.WAIT in attributes:
        step.role = Role.JOIN
    elif _names.WORKFLOW_NAME in attributes:
        step.tags = {
            key.removeprefix(_names.TAG_PREFIX): str(value)
            for key, value in attributes.items()
            if key.startswith(_names.TAG_PREFIX)
        }


def scored_span(score: Step) -> str | None:
    return text(score.span.attributes, _names.SCORE_SPAN)


def score_comment(score: Step) -> str | None:
    return text(score.span.attributes, _names.SCORE_EXPLANATION)


def _access(operation: str, attributes: dict[str, Any]) -> Access:
    store, key = text(attributes, _names.STATE_NAME), text(attributes, _names.STATE_KEY)
    version, based_on, replaces = (
        str(attributes[n]) if n in attributes else None for n in _VERSIONS
    )
    return Access(
        operation, store, key, version, based_on, replaces, _names.STATE_REJECTED in attributes
    )


def _link(link: dict[str, Any]) -> Link:
    attributes = link["attributes"]
    sent_ns = attributes.get(_names.LINK_SENT_NS)
    return Link(
        (link["trace_id"], link["span_id"]),
        _LINK_CHANNELS.get(text(attributes, _names.LINK_CHANNEL) or ""),
        text(attributes, _names.LINK_SENDER),
        sent_ns if type(sent_ns) is int and sent_ns > 0 else None,
        count(attributes, _names.LINK_SIZE),
    )

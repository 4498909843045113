"""What hoptrace's own shim adds to the conventions."""

import hashlib
from collections.abc import Collection
from typing import Any

from hoptrace._protocol import semconv
from hoptrace_analysis.dialects.otel import valid_links
from hoptrace_analysis.model import BudgetStop, Channel, Link, MessageInfo, Role, StateAccess, Step
from hoptrace_analysis.model.attributes import byte_size, count, number, parse_object, text
from hoptrace_analysis.model.span import Span

_LINK_CHANNELS = {
    channel.value: channel for channel in (Channel.MESSAGE, Channel.STATE, Channel.VALUE)
}
_MESSAGE_KEYS = (
    semconv.MESSAGE_TYPE,
    semconv.MESSAGE_SCHEMA_VERSION,
    semconv.MESSAGE_REPLY_TO,
    semconv.MESSAGE_TASK_ID,
)
_VERSION_KEYS = (semconv.STATE_VERSION, semconv.STATE_BASED_ON, semconv.STATE_REPLACES)
_INPUT_SIZE = semconv.INPUT + semconv.SIZE
_INPUT_DIGEST = semconv.INPUT + semconv.DIGEST
_KEYS_ON_OTHER_SPANS = (semconv.COST, _INPUT_DIGEST, semconv.INPUT, semconv.UNSAMPLED_PARENT)


def applies_to(scope: str, keys: Collection[str]) -> bool:
    return scope == semconv.SCOPE or any(key in keys for key in _KEYS_ON_OTHER_SPANS)


def read(span: Span, step: Step) -> None:
    attributes = span.attributes
    if step.role is Role.TOOL and (cost := number(attributes.get(semconv.COST))) is not None:
        step.cost_usd = cost if cost >= 0 else None
    # The shim also adds this to other emitters' spans whose content it truncates or withholds.
    if _INPUT_DIGEST in attributes:
        step.input_size = count(attributes, _INPUT_SIZE)
        step.input_digest = text(attributes, _INPUT_DIGEST)
    elif step.role is Role.MODEL:  # A store may have abridged it.
        step.input_size = byte_size(attributes, semconv.INPUT) or step.input_size
    elif isinstance(value := attributes.get(semconv.INPUT), str):
        data = value.encode()
        step.input_size, step.input_digest = len(data), hashlib.sha256(data).hexdigest()[:16]
    step.has_untraced_parent = semconv.UNSAMPLED_PARENT in attributes
    if span.scope != semconv.SCOPE:
        return
    step.thread = text(attributes, semconv.THREAD)
    step.agent = step.agent or text(attributes, semconv.AGENT_NAME)
    step.recipient = text(attributes, semconv.MESSAGE_TO)
    if span.links:
        _read_links(span, step)
    if semconv.BUDGET_MAX in attributes:
        step.budget_stop = _budget_stop(attributes)
    if step.role is Role.SEND:
        step.message = MessageInfo(*(text(attributes, name) for name in _MESSAGE_KEYS))
        step.sender = text(attributes, semconv.MESSAGE_FROM)
    if step.role is Role.AGENT:
        step.turn_key = text(attributes, semconv.TURN_ID) or span.span_id
        step.instance = text(attributes, semconv.AGENT_INSTANCE)
        step.is_idle = attributes.get(semconv.TURN_IDLE) is True
    elif step.role is Role.SCORE:
        step.recipient = text(attributes, semconv.SCORE_AGENT)
    elif operation := text(attributes, semconv.STATE_OPERATION):
        step.role = Role.STATE_READ if operation in ("read", "search") else Role.STATE_WRITE
        step.state_access = access = _state_access(operation, attributes)
        step.label = f"{access.store}[{access.key}]" if access.key else access.store
    elif target := text(attributes, semconv.TRANSFER_TARGET):
        step.transfers_to = (target,)
    elif status := text(attributes, semconv.MESSAGE_STATUS):
        step.role, step.message_status = Role.SETTLE, status
        if status == "failed":
            step.error = (
                f"dead-lettered: {text(attributes, semconv.MESSAGE_REASON) or 'no reason given'}"
            )
    elif semconv.MESSAGE_FETCHED_BY_HELPER in attributes:
        step.message_status = "delivered"
    elif semconv.MESSAGE_TAKEN_BY_RUN in attributes:
        step.role, step.message_status = Role.SETUP, "delivered"
    elif semconv.DROPPED_SPANS in attributes:
        step.role, step.label = Role.SETUP, text(attributes, semconv.DROPPED_CAUSE)
        step.value = count(attributes, semconv.DROPPED_SPANS)
    elif semconv.WAIT in attributes:
        step.role = Role.JOIN
    elif semconv.WORKFLOW_NAME in attributes:
        step.starts_run = True
        step.tags = {
            key.removeprefix(semconv.TAG_PREFIX): str(value)
            for key, value in attributes.items()
            if key.startswith(semconv.TAG_PREFIX)
        }


def sampler_of(step: Step) -> str | None:
    """The sampler that the user chose in the step's process, if it may drop runs."""
    return text(step.span.resource, semconv.SAMPLER)


def saw_request(step: Step) -> bool:
    """Whether the shim saw this call's own request, or was told of it."""
    return step.from_shim or semconv.RESPONSE_SUMMARY in step.span.attributes


def untraced_client(step: Step) -> str | None:
    """The client that sent this step's request, if no instrumentation covers it."""
    return text(step.span.attributes, semconv.UNTRACED_CLIENT)


def scored_span(score: Step) -> str | None:
    return text(score.span.attributes, semconv.SCORE_SPAN)


def removed_score(score: Step) -> str | None:
    return text(score.span.attributes, semconv.SCORE_REMOVES)


def score_comment(score: Step) -> str | None:
    return text(score.span.attributes, semconv.SCORE_EXPLANATION)


def _read_links(span: Span, step: Step) -> None:
    links = valid_links(span)
    step.links = tuple(
        _link(each) for each in links if semconv.LINK_ENCLOSING not in each["attributes"]
    )
    step.enclosing = tuple(
        (each["trace_id"], each["span_id"])
        for each in links
        if each["attributes"].get(semconv.LINK_ENCLOSING) is True
    )


def _budget_stop(attributes: dict[str, Any]) -> BudgetStop:
    def dollars(value: object) -> float:
        return max(number(value) or 0.0, 0.0)

    spenders = parse_object(attributes.get(semconv.BUDGET_SPENDERS))
    return BudgetStop(
        dollars(attributes[semconv.BUDGET_MAX]),
        dollars(attributes.get(semconv.BUDGET_SPENT)),
        {agent: dollars(usd) for agent, usd in spenders.items()},
    )


def _state_access(operation: str, attributes: dict[str, Any]) -> StateAccess:
    store, key = text(attributes, semconv.STATE_NAME), text(attributes, semconv.STATE_KEY)
    version, based_on, replaces = (
        str(attributes[n]) if n in attributes else None for n in _VERSION_KEYS
    )
    return StateAccess(
        operation, store, key, version, based_on, replaces, semconv.STATE_REJECTED in attributes
    )


def _link(link: dict[str, Any]) -> Link:
    attributes = link["attributes"]
    sent_ns = attributes.get(semconv.LINK_SENT_NS)
    return Link(
        (link["trace_id"], link["span_id"]),
        _LINK_CHANNELS.get(text(attributes, semconv.LINK_CHANNEL) or ""),
        text(attributes, semconv.LINK_SENDER),
        sent_ns if type(sent_ns) is int and sent_ns > 0 else None,
        count(attributes, semconv.LINK_SIZE),
    )

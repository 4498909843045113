"""Messages: each send, and who received it."""

from collections import defaultdict
from collections.abc import Mapping

from hoptrace_analysis.attribution.handoffs.build import add_handoff, handoff_from_link
from hoptrace_analysis.model import NO_AGENT, Channel, Handoff, Link, Role, Run, Step, Turn
from hoptrace_analysis.model.span import SpanRef

_RECEIPTS = (Role.RECEIVE, Role.PROCESS)
_NEVER_RECEIVE = (
    Role.SEND,
    Role.RUNTIME,
    Role.SETTLE,
    Role.SCORE,
    Role.SETUP,
    Role.STATE_READ,
    Role.STATE_WRITE,
)


def find_messages(run: Run, known: Mapping[SpanRef, Step]) -> None:
    sends = [step for step in run.steps if step.role is Role.SEND]
    by_id = {(step.label, step.message_id): step for step in sends if step.message_id}
    receipts = {step: links for step in run.steps if (links := _sources(step, known, by_id))}
    beneath = _turns_beneath(run, receipts)

    found: dict[tuple[SpanRef, Turn], Handoff] = {}
    for step, links in receipts.items():
        at_ns = step.end if step.role is Role.RECEIVE else step.start
        for link in links:
            turn = _receiver(step, known.get(link.ref), beneath.get(step, []))
            if handoff := handoff_from_link(run, Channel.MESSAGE, link, known, turn, step, at_ns):
                handoff.starts_turn = step.starts_turn or turn is not step.turn
                is_read = turn.start_step is not None or step.role is not Role.RECEIVE
                handoff.status = "read" if is_read else "delivered"
                if step.error is not None and step.role in _RECEIPTS:
                    handoff.status = "failed"
                _keep(found, (link.ref, turn), handoff)

    passed_on = {ref for (ref, _), handoff in found.items() if not _is_only_fetched(handoff)}
    for (ref, _), handoff in found.items():
        if not (_is_only_fetched(handoff) and ref in passed_on):
            _as_transfer(handoff, known.get(ref))
            add_handoff(run, handoff)


def _is_only_fetched(handoff: Handoff) -> bool:
    """Whether it was taken by code that may be fetching it for an agent."""
    target = handoff.target
    is_carried = target is not None and target.message_status == "delivered"
    return handoff.status == "delivered" or (is_carried and not handoff.starts_turn)


def _as_transfer(handoff: Handoff, send: Step | None) -> None:
    """An explicit transfer travels as a message does, but waits from its sender's end."""
    if send is not None and send.transfers_to:
        handoff.channel, handoff.status = Channel.TRANSFER, None
        if (
            handoff.source is not None
            and send.turn.end_step
            and send.turn.end <= handoff.received_ns
        ):
            handoff.source, handoff.sent_ns = send.turn.end_step, send.turn.end


def find_unreceived(run: Run) -> None:
    """Messages that nobody took, and those that were given up on after someone had."""
    settled = {
        link.ref: step for step in run.steps if step.role is Role.SETTLE for link in step.links
    }
    last = {h.source_ref: h for h in sorted(run.handoffs, key=lambda h: h.received_ns)}
    for send in (step for step in run.steps if step.role is Role.SEND):
        settle = settled.get(send.ref)
        status = settle.message_status if settle else "pending" if send.error is None else "failed"
        if handoff := last.get(send.ref):
            if settle and status == "failed" and settle.start >= handoff.received_ns:
                handoff.status = status
        elif send.recipient or status != "pending":
            channel = Channel.TRANSFER if send.transfers_to else Channel.MESSAGE
            ends = send.turn.agent, send.recipient or NO_AGENT
            handoff = Handoff(channel, *ends, None, None, send.end, send.end, send, send.ref, send)
            handoff.size, handoff.status = send.input_size, status
            add_handoff(run, handoff)


def _sources(
    step: Step, known: Mapping[SpanRef, Step], by_id: Mapping[tuple[str | None, str], Step]
) -> list[Link]:
    """Links to the sends that this step received."""
    if step.role in _NEVER_RECEIVE:
        return []
    if links := [link for link in step.links if _is_message(step, link, known.get(link.ref))]:
        return links
    if step.is_detached and step.parent is not None and step.parent.role is Role.SEND:
        return [Link(step.parent.ref)]
    if step.message_id and (send := by_id.get((step.label, step.message_id))):
        return [Link(send.ref)]
    return []


def _is_message(step: Step, link: Link, source: Step | None) -> bool:
    if link.channel is not None or source is None:
        return link.channel is Channel.MESSAGE
    if source.role is Role.SEND:
        return True
    # With no span for the send, a consumer links to whatever the sender was doing.
    is_consumer = step.starts_turn or step.role in _RECEIPTS or step.parent is None
    is_from_agent = source.turn.start_step is not None and source.turn.agent != step.turn.agent
    return is_consumer and is_from_agent and source.role not in (Role.RUNTIME, *_RECEIPTS)


def _turns_beneath(run: Run, receipts: Mapping[Step, object]) -> dict[Step, list[Turn]]:
    """For each receipt that is no turn itself, the turns that began directly within it."""
    beneath: dict[Step, list[Turn]] = defaultdict(list)
    if all(step.starts_turn for step in receipts):
        return beneath
    nearest: dict[Step, Step] = {}
    for step in run.steps:
        parent = step.parent
        if parent is None or step.is_detached or parent.starts_turn:
            continue
        receipt = parent if parent in receipts else nearest.get(parent)
        if receipt is not None:
            nearest[step] = receipt
        while receipt is not None and step.starts_turn:
            beneath[receipt].append(step.turn)
            receipt = nearest.get(receipt)
    return beneath


def _receiver(receipt: Step, send: Step | None, beneath: list[Turn]) -> Turn:
    owner = receipt.turn
    if not beneath:
        return owner
    addressee = send.recipient if send else None
    if addressee != owner.agent:
        for turn in beneath:
            if turn.agent == addressee:
                return turn
    is_only_a_carrier = owner.start_step is None or (send is not None and send.turn is owner)
    return min(beneath, key=lambda turn: turn.start) if is_only_a_carrier else owner


def _keep(
    found: dict[tuple[SpanRef, Turn], Handoff], key: tuple[SpanRef, Turn], handoff: Handoff
) -> None:
    """Of several signs of one receipt, the first says when it came and the last how it went."""
    rival = found.setdefault(key, handoff)
    if rival is not handoff:
        first, last = sorted((rival, handoff), key=lambda each: each.received_ns)
        first.starts_turn |= last.starts_turn
        if last.target is not None and last.target.role in _RECEIPTS:
            first.status = last.status
        found[key] = first

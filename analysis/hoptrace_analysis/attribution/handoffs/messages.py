"""Handoffs by message: matches each send with its receivers."""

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


def find_messages(run: Run, steps_by_ref: Mapping[SpanRef, Step]) -> None:
    sends = [step for step in run.steps if step.role is Role.SEND]
    by_id = {(step.label, step.message_id): step for step in sends if step.message_id}
    receipts = {
        step: links
        for step in run.steps
        if (step.links or step.enclosing or step.is_detached or step.message_id)
        and (links := _received_sends(step, steps_by_ref, by_id))
    }
    if not receipts:
        return
    nested_turns = _turns_under_receipts(run, receipts)

    handoffs: dict[tuple[SpanRef, Turn], Handoff] = {}
    for step, links in receipts.items():
        at_ns = step.end if step.role is Role.RECEIVE else step.start
        for link in links:
            send = steps_by_ref.get(link.ref)
            if send and step not in nested_turns and _is_taken_by_run(step):
                send.message_status = "delivered"  # That run has the handoff.
                continue
            turn = _receiver(step, send, nested_turns.get(step, []))
            if handoff := handoff_from_link(
                run, Channel.MESSAGE, link, steps_by_ref, turn, step, at_ns
            ):
                handoff.starts_turn = step.starts_turn or turn is not step.turn
                is_read = turn.start_step is not None or step.role is not Role.RECEIVE
                handoff.status = "read" if is_read else "delivered"
                if step.error is not None and step.role in _RECEIPTS:
                    handoff.status = "failed"
                _merge_receipt(handoffs, (link.ref, turn), handoff)

    passed_on = {ref for (ref, _), handoff in handoffs.items() if not _is_only_fetched(handoff)}
    for (ref, _), handoff in handoffs.items():
        if not (_is_only_fetched(handoff) and ref in passed_on):
            _convert_to_transfer(handoff, steps_by_ref.get(ref))
            add_handoff(run, handoff)


def _is_taken_by_run(receipt: Step) -> bool:
    return any(child.role is Role.SETUP and child.message_status for child in receipt.children)


def _is_only_fetched(handoff: Handoff) -> bool:
    """Whether the code that received it may only be fetching it for an agent."""
    target = handoff.target
    is_carried = target is not None and target.message_status == "delivered"
    return handoff.status == "delivered" or (is_carried and not handoff.starts_turn)


def _convert_to_transfer(handoff: Handoff, send: Step | None) -> None:
    """An explicit transfer is sent like a message, but its wait starts when its sender ends."""
    if send is not None and send.transfers_to:
        handoff.channel, handoff.status = Channel.TRANSFER, None
        if (
            handoff.source is not None
            and send.turn.end_step
            and send.turn.end <= handoff.received_ns
        ):
            handoff.source, handoff.sent_ns = send.turn.end_step, send.turn.end


def find_unreceived(run: Run) -> None:
    """Add the messages that nobody received, and mark those dead-lettered after a receipt."""
    sends = [step for step in run.steps if step.role is Role.SEND]
    if not sends:
        return
    settled = {
        link.ref: step for step in run.steps if step.role is Role.SETTLE for link in step.links
    }
    last = {h.source_ref: h for h in sorted(run.handoffs, key=lambda h: h.received_ns)}
    for send in sends:
        settle = settled.get(send.ref)
        status = (settle or send).message_status or ("pending" if send.error is None else "failed")
        if handoff := last.get(send.ref):
            if settle and status == "failed" and settle.start >= handoff.received_ns:
                handoff.status = status
        elif send.recipient or status != "pending":
            channel = Channel.TRANSFER if send.transfers_to else Channel.MESSAGE
            agents = send.turn.agent, send.recipient or NO_AGENT
            handoff = Handoff(
                channel, *agents, None, None, send.end, send.end, send, send.ref, send
            )
            handoff.size, handoff.status = send.input_size, status
            add_handoff(run, handoff)


def _received_sends(
    step: Step, steps_by_ref: Mapping[SpanRef, Step], by_id: Mapping[tuple[str | None, str], Step]
) -> list[Link]:
    """Links to the sends that this step received."""
    if step.role in _NEVER_RECEIVE:
        return []
    if step.enclosing:
        return _sends_around(steps_by_ref.get(step.enclosing[0]), steps_by_ref)
    if links := [
        link for link in step.links if _is_message(step, link, steps_by_ref.get(link.ref))
    ]:
        return links
    if step.is_detached and step.parent is not None and step.parent.role is Role.SEND:
        return [Link(step.parent.ref)]
    if step.message_id and (send := by_id.get((step.label, step.message_id))):
        return [Link(send.ref)]
    return []


def _sends_around(step: Step | None, steps_by_ref: Mapping[SpanRef, Step]) -> list[Link]:
    """The messages that were being handled at `step`, if no agent had taken them yet.

    A `hoptrace.run` that begins there does the work on them.
    """
    while step is not None and step.turn.start_step is None and not step.starts_run:
        if step.role in _RECEIPTS:
            return _received_sends(step, steps_by_ref, {})
        step = step.parent
    return []


def _is_message(step: Step, link: Link, source: Step | None) -> bool:
    if link.channel is not None or source is None:
        return link.channel is Channel.MESSAGE
    if source.role is Role.SEND:
        return True
    # If the send has no span, a consumer links to whichever span the sender was in.
    is_consumer = step.starts_turn or step.role in _RECEIPTS or step.parent is None
    is_from_agent = source.turn.start_step is not None and source.turn.agent != step.turn.agent
    return is_consumer and is_from_agent and source.role not in (Role.RUNTIME, *_RECEIPTS)


def _turns_under_receipts(run: Run, receipts: Mapping[Step, object]) -> dict[Step, list[Turn]]:
    """For each receipt that is not itself a turn, the turns that began directly inside it."""
    nested_turns: dict[Step, list[Turn]] = defaultdict(list)
    if all(step.starts_turn for step in receipts):
        return nested_turns
    nearest: dict[Step, Step] = {}
    for step in run.steps:
        parent = step.parent
        if parent is None or step.is_detached or parent.starts_turn:
            continue
        receipt = parent if parent in receipts else nearest.get(parent)
        if receipt is not None:
            nearest[step] = receipt
        while receipt is not None and step.starts_turn:
            nested_turns[receipt].append(step.turn)
            receipt = nearest.get(receipt)
    return nested_turns


def _receiver(receipt: Step, send: Step | None, nested_turns: list[Turn]) -> Turn:
    owner = receipt.turn
    if not nested_turns:
        return owner
    recipient = send.recipient if send else None
    if recipient != owner.agent:
        for turn in nested_turns:
            if turn.agent == recipient:
                return turn
    only_forwards = owner.start_step is None or (send is not None and send.turn is owner)
    return min(nested_turns, key=lambda turn: turn.start) if only_forwards else owner


def _merge_receipt(
    handoffs: dict[tuple[SpanRef, Turn], Handoff], key: tuple[SpanRef, Turn], handoff: Handoff
) -> None:
    """If several spans show one receipt, the first gives its time and the last its status."""
    existing = handoffs.setdefault(key, handoff)
    if existing is not handoff:
        first, last = sorted((existing, handoff), key=lambda each: each.received_ns)
        first.starts_turn |= last.starts_turn
        if last.target is not None and last.target.role in _RECEIPTS:
            first.status = last.status
        handoffs[key] = first

"""Detects `bloated_handoff`, `queue_wait` and `idle_spend`: nothing broke, but it cost too much."""

import re
from collections.abc import Iterator

from hoptrace_analysis.content import payloads
from hoptrace_analysis.formatting import humanize
from hoptrace_analysis.model import Channel, Finding, FindingKind, Role, Run, Severity, Turn

_BLOATED_BYTES = 8000
_BLOATED_SHARE = 0.5
_WAIT_SHARE = 1 / 3
_WAIT_NS = 100_000_000
_NOTHING_TO_DO = re.compile(
    r"HEARTBEAT_OK|\bNO_REPLY\b|\A\W*idle\W*\Z"
    r"|\b(?:nothing (?:new|to do)|no (?:new |pending )?(?:work|tasks|messages))\b",
    re.IGNORECASE,
)


def detect_bloated_handoffs(run: Run) -> Iterator[Finding]:
    for handoff in run.handoffs:
        turn, source = handoff.turn, handoff.payload_step or handoff.source
        if (handoff.size or 0) < _BLOATED_BYTES or not turn or not source:
            continue
        # A framework records its whole state as the input, which says little about the prompt.
        if not source.from_shim and source.role is not Role.SEND:
            continue
        run.depends_on_prices = True
        if not handoff.carry_usd:
            continue
        share = handoff.carry_usd / (sum(call.input_cost_usd or 0 for call in turn.calls) or 1)
        if share >= _BLOATED_SHARE:
            summary = (
                f"{handoff.sender}'s {(handoff.size or 0) / 1000:,.0f} kB {handoff.channel} is an "
                f"estimated {share:.0%} of {handoff.receiver}'s input cost"
            )
            cause = handoff.source or source
            yield Finding(
                BLOATED_HANDOFF,
                source,
                cause,
                summary,
                handoff.sent_ns,
                via=[handoff],
                signature=f"{handoff.channel} is most of {handoff.receiver}'s input cost",
            )


def detect_queue_waits(run: Run) -> Iterator[Finding]:
    duration = run.end - run.start
    for handoff in run.handoffs:
        waited = handoff.critical_ns
        is_long = waited >= _WAIT_NS and waited >= duration * _WAIT_SHARE
        if is_long and handoff.channel is Channel.MESSAGE and handoff.target is not None:
            summary = (
                f"{handoff.sender}'s message waited {humanize.duration(waited / 1e9)} "
                f"for {handoff.receiver}: {waited / duration:.0%} of the run"
            )
            cause = handoff.source or handoff.target
            yield Finding(
                QUEUE_WAIT,
                handoff.target,
                cause,
                summary,
                handoff.received_ns,
                agent=handoff.receiver,
                signature="messages wait in its queue for much of the run",
            )


def detect_idle_spend(run: Run) -> Iterator[Finding]:
    """A turn that got no work, paid for calls, passed nothing on, and shows that it was idle."""
    senders = {handoff.source.turn for handoff in run.handoffs if handoff.source}
    for turn in run.turns:
        if turn in senders or turn.failure or turn.start_step is None or not turn.calls:
            continue
        if any(h.channel not in (Channel.ENTRY, Channel.CALL) for h in turn.inbound):
            continue
        if any(step.role in (Role.SEND, Role.STATE_WRITE) for step in turn.steps):
            continue
        if not (reason := _idle_reason(turn)):
            continue
        run.depends_on_prices |= any(call.request is None for call in turn.calls)
        if paid_calls := [call for call in turn.calls if call.cost_usd or call.request]:
            summary = f"{turn.agent} paid for a call and passed nothing on: {reason}"
            yield Finding(
                IDLE_SPEND,
                turn.start_step,
                paid_calls[0].step,
                summary,
                turn.start,
                wasted_calls=paid_calls,
                signature=f"paid for a call although {reason}",
            )


def _idle_reason(turn: Turn) -> str | None:
    result = payloads.output_of(turn.end_step) if turn.end_step else payloads.Payload()
    last = turn.calls[-1]
    answer = result.text or (payloads.answer_of(last.step).text if last.request else None) or ""
    if len(answer) < 200 and _NOTHING_TO_DO.search(answer):
        return "it found nothing to do"
    if result.identity not in (None, "", "[]", "{}", "false", "0"):
        return None
    had_no_message = any(step.role is Role.RECEIVE and not step.links for step in turn.steps)
    return "its inbox was empty" if had_no_message else None


BLOATED_HANDOFF = FindingKind(
    name="bloated_handoff",
    severity=Severity.WASTE,
    title="Bloated handoff",
    advice="Send a summary or a reference, or only the fields that the receiver needs.",
    detector=detect_bloated_handoffs,
    wastes_calls=False,
)

QUEUE_WAIT = FindingKind(
    name="queue_wait",
    severity=Severity.WASTE,
    title="Queue wait",
    advice="Add workers for the receiver, or have it check for messages more often.",
    detector=detect_queue_waits,
    needs_content=False,
    wastes_calls=False,
)

IDLE_SPEND = FindingKind(
    name="idle_spend",
    severity=Severity.WASTE,
    title="Idle spend",
    advice="Check in code whether there is work before calling a model, or run the agent less "
    "often.",
    detector=detect_idle_spend,
)

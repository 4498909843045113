"""Detects `unread_message`. A message that is only still waiting is not reported."""

from collections import defaultdict
from collections.abc import Container, Iterator
from typing import NamedTuple

from hoptrace_analysis.content import payloads
from hoptrace_analysis.errors import did_you_mean
from hoptrace_analysis.findings.scores import low_scores
from hoptrace_analysis.model import Finding, FindingKind, Handoff, Role, Run, Severity, Step
from hoptrace_analysis.text.error_templates import error_template
from hoptrace_analysis.text.variables import mask_ids


class KnownNames(NamedTuple):
    """The recipients and topics that any run in the store has."""

    agents: set[str]
    topics: set[str]
    has_receipts: bool  # Whether any message has ever been received.


def detect_unread_messages(run: Run) -> Iterator[Finding]:
    sends = {step.ref: step for step in run.steps if step.role is Role.SEND}
    for origin, is_fatal in run.errors.items():
        if origin.role is Role.SETTLE and origin.links and (send := sends.get(origin.links[0].ref)):
            yield _finding(send, origin, f"was {origin.error}", is_fatal)
    received = [h for h in run.handoffs if h.turn is not None and h.source_ref in sends]
    for handoff in received:
        if handoff.source_ref is not None:
            sends.pop(handoff.source_ref, None)
    sends = {ref: send for ref, send in sends.items() if not _is_settled_or_failed(send)}
    if not sends or run.status == "incomplete":
        return
    by_route: dict[object, list[Handoff]] = defaultdict(list)
    for handoff in received:
        if (payload_step := handoff.payload_step) is not None:
            by_route[payload_step.label, payload_step.recipient].append(handoff)
    # A worker that was started by one message may still take the next, so it has not finished.
    last_ends = {
        t.agent: t.end
        for t in run.turns
        if not any(
            h.status and h.starts_turn and h.target and h.target.is_detached for h in t.inbound
        )
    }
    agents = {turn.agent for turn in run.turns}
    went_wrong = run.status == "error" or bool(low_scores(run))
    for send in sends.values():
        route = by_route.get((send.label, send.recipient), [])
        readers = {send.recipient} if send.recipient else {h.receiver for h in route}
        if any(h.sent_ns > send.end for h in route[-1:]):
            yield _finding(send, send, "was never read, though a later one was")
        elif finished := sorted(r for r in readers if r and last_ends.get(r, 0) > send.end):
            yield _finding(send, send, f"was never read: {', '.join(finished)} finished without it")
        elif went_wrong and send.recipient and send.recipient not in agents:
            finding = _finding(send, send, "is unread, and no agent of that name took part")
            finding.has_unknown_recipient = True
            yield finding
        elif run.status == "error" and (send.recipient or route):
            yield _finding(send, send, "was still unread when the run failed")


def detect_unknown_names(
    run: Run, pending_ids: Container[str], known: KnownNames
) -> Iterator[Finding]:
    """Report the pending messages of a finished run whose recipient or topic no run has had.

    A finding that `detect_unread_messages` has made about the same message gets the suggestion.
    """
    reported = {f.cause: f for f in run.findings if f.kind is UNREAD_MESSAGE}
    for send in run.steps if run.status != "incomplete" else ():
        if send.span.span_id not in pending_ids or _is_settled_or_failed(send):
            continue
        name, names = (
            (send.recipient, known.agents) if send.recipient else (send.label, known.topics)
        )
        if name is None or name in names:
            continue
        why = "no run has an agent of that name" if send.recipient else "no run has read that topic"
        hint = did_you_mean(name, names)
        if hint is None and not known.has_receipts:
            continue  # The first worker may not have started yet.
        finding = _finding(send, send, f"is unread: {why}{f' ({hint})' if hint else ''}")
        finding.has_unknown_recipient = True
        if send in reported:
            reported[send].summary = finding.summary
        else:
            yield finding


def _is_settled_or_failed(send: Step) -> bool:
    is_dead = any(child.role is Role.SETTLE and child.error for child in send.children)
    is_settled = is_dead or send.message_status is not None
    return is_settled or send.error is not None or payloads.input_of(send).text == "null"


def _finding(send: Step, step: Step, outcome: str, fails_run: bool = False) -> Finding:
    to = send.recipient or send.label
    summary = f"{send.turn.agent}'s message{f' to {to}' if to else ''} {outcome}"
    excerpt = payloads.input_of(send).text
    fate = f"was {error_template(step.error)}" if step.error else "was never read"
    signature = f"message{f' to {mask_ids(to)}' if to else ''} {fate}"
    return Finding(
        UNREAD_MESSAGE,
        step,
        send,
        summary,
        step.end,
        fails_run=fails_run,
        excerpt=excerpt,
        signature=signature,
    )


UNREAD_MESSAGE = FindingKind(
    name="unread_message",
    severity=Severity.HIGH,
    title="Unread message",
    advice="Check the recipient's name, and that the recipient reads its messages before it "
    "finishes.",
    detector=detect_unread_messages,
)

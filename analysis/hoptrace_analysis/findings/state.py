"""Detects `lost_update` and `stale_read`, from the versions that state reads and writes record."""

from collections import defaultdict
from collections.abc import Iterator

from hoptrace_analysis.content import payloads
from hoptrace_analysis.model import (
    Channel,
    Finding,
    FindingKind,
    Handoff,
    Role,
    Run,
    Severity,
    Step,
    Turn,
)
from hoptrace_analysis.text.variables import mask_ids

_CONTROL_CHANNELS = (Channel.CALL, Channel.MESSAGE, Channel.TRANSFER)
_MAX_LABEL_CHARS = 40


def _writes(run: Run) -> dict[str, Step]:
    return {
        step.span.span_id: step
        for step in run.steps
        if step.role is Role.STATE_WRITE and step.state_access and not step.state_access.is_rejected
    }


def detect_lost_updates(run: Run) -> Iterator[Finding]:
    writes = _writes(run)
    if not writes:
        return
    readers: dict[Step | None, list[Handoff]] = defaultdict(list)
    for handoff in run.handoffs:
        readers[handoff.source].append(handoff)
    for write in writes.values():
        access, turn = write.state_access, write.turn
        if (
            not access
            or access.operation not in ("write", "delete")
            or access.replaces in (None, "", access.based_on)
        ):
            continue
        lost = writes.get(access.replaces or "")
        if lost is None:
            # A version from another run counts only if this turn had seen an older one.
            if access.based_on is not None:
                summary = f"{turn.agent} overwrote a version of {write.label} that it had not read"
                yield Finding(
                    LOST_UPDATE,
                    write,
                    write,
                    summary,
                    write.end,
                    via=readers[write],
                    signature=_overwrote(write),
                )
        elif _is_lost_update(lost, write, was_read=bool(readers[write])):
            summary = (
                f"{turn.agent} overwrote {lost.turn.agent}'s {write.label} without having read it"
            )
            excerpt = payloads.input_of(lost).text
            via = readers[write]
            yield Finding(
                LOST_UPDATE,
                write,
                write,
                summary,
                write.end,
                evidence=[lost],
                via=via,
                excerpt=excerpt,
                signature=_overwrote(write),
            )


def _overwrote(write: Step) -> str:
    return mask_ids(f"overwrote a version of {write.label} that it had not read")


def _is_lost_update(lost: Step, write: Step, was_read: bool) -> bool:
    earlier, later = lost.turn, write.turn
    if earlier.start_step is None or later.start_step is None or write.state_access is None:
        return False
    # Two increments of a counter write the same value, so equal values excuse only a blind write.
    if write.state_access.based_on is None:
        is_same = lost.input_digest == write.input_digest
        # Agents set a label such as a status one after another, or with nobody depending on it.
        is_harmless = _is_label(lost) and _is_label(write)
        is_harmless &= not was_read or earlier.end <= later.start or earlier is later.caller
        if is_same or is_harmless or _sender_had_read(later, lost):
            return False
    if earlier.agent == later.agent and (earlier is later or earlier.end <= later.start):
        return False
    # Overwriting an empty placeholder loses nothing.
    is_blank = payloads.input_of(lost).text in ("", "[]", "{}", "null")
    return not is_blank and not (lost.state_access and lost.state_access.operation == "delete")


def _is_label(write: Step) -> bool:
    """Whether it wrote a few words, rather than a sentence, a number or a structure."""
    text = payloads.input_of(write).text or ""
    return len(text) <= _MAX_LABEL_CHARS and text[:1].isalpha() and text[-1].isalnum()


def _sender_had_read(turn: Turn, write: Step) -> bool:
    """Whether an agent that gave this turn its work had already read that write."""
    senders = (
        (h.source.turn, h.sent_ns)
        for h in turn.inbound
        if h.source and h.channel in _CONTROL_CHANNELS
    )
    return any(
        sender is write.turn is turn.caller
        or any(h.source is write and h.received_ns <= at_ns for h in sender.inbound)
        for sender, at_ns in senders
    )


def detect_stale_reads(run: Run) -> Iterator[Finding]:
    """A turn kept using a version after it was replaced, and did not read the key again."""
    writes = _writes(run)
    replaced_by = {(w.label, w.state_access.replaces): w for w in writes.values() if w.state_access}
    if not replaced_by:
        return
    last_reads: dict[tuple[Turn, str | None], Step] = {}
    for step in sorted((s for s in run.steps if s.state_access), key=lambda each: each.start):
        if step.role is Role.STATE_READ:
            last_reads[step.turn, step.label] = step
    for (turn, label), read in last_reads.items():
        newer = replaced_by.get((label, read.state_access.version)) if read.state_access else None
        if (
            newer is None
            or newer.state_access is None
            or newer.state_access.operation not in ("write", "delete")
        ):
            continue
        if turn.start_step is None or newer.turn is turn or newer.turn.caller is turn:
            continue
        if newer.end < turn.end and _acts_after(turn, newer.end):
            summary = f"{turn.agent} kept using {label} after {newer.turn.agent} had replaced it"
            yield Finding(
                STALE_READ,
                read,
                read,
                summary,
                max(newer.end, read.end),
                evidence=[newer],
                signature=mask_ids(f"kept using {label} after it was replaced"),
            )


def _acts_after(turn: Turn, at_ns: int) -> bool:
    actions = (Role.MODEL, Role.TOOL, Role.SEND, Role.STATE_WRITE)
    if any(
        s.role in actions
        and s.start >= at_ns
        and not (s.state_access and s.state_access.is_rejected)
        for s in turn.steps
    ):
        return True
    return turn.end_step is not None and (
        turn.failure is not None or payloads.output_of(turn.end_step).identity is not None
    )


LOST_UPDATE = FindingKind(
    name="lost_update",
    severity=Severity.HIGH,
    title="Lost update",
    advice="Give each agent its own key, or make the read and the write one atomic update.",
    detector=detect_lost_updates,
    is_bad_data=True,
)

STALE_READ = FindingKind(
    name="stale_read",
    severity=Severity.MEDIUM,
    title="Stale read",
    advice="Read the key again before acting on it, or start the reader after the writer has "
    "finished.",
    detector=detect_stale_reads,
    is_bad_data=True,
)

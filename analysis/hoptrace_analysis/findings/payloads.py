"""Detects `malformed_payload`, and blames the agent that produced it, not one that relayed it."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator

from hoptrace._protocol import semconv
from hoptrace_analysis.content import answers, payloads
from hoptrace_analysis.content.payloads import Payload
from hoptrace_analysis.content.turn_payloads import last_model_call
from hoptrace_analysis.findings.defects import Defect, contains_defect, find_defect
from hoptrace_analysis.findings.scores import low_scores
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
from hoptrace_analysis.model.attributes import parse_json
from hoptrace_analysis.text.variables import mask_ids

_MAX_LOOK_BACK = 50


def detect_malformed_payloads(run: Run) -> Iterator[Finding]:
    yield from _truncated_outputs(run)
    is_suspect = run.status == "error" or bool(low_scores(run))
    if any(step.from_shim for step in run.steps):
        yield from _ShimPayloads(run, is_suspect).findings()
    yield from _framework_answers(run, is_suspect)


def _truncated_outputs(run: Run) -> Iterator[Finding]:
    for turn in dict.fromkeys([call.step.turn for call in run.calls if call.hit_token_limit]):
        if turn.start_step is None:
            continue
        models = [call for call in turn.calls if call.request is not None]
        for call, following in zip(models, [*models[1:], None], strict=False):
            step = call.step
            if not call.hit_token_limit:
                continue
            # A long turn may pass the truncated text on well before its last call.
            if following and not any(
                h.source and h.source.turn is turn and step.end <= h.sent_ns <= following.step.start
                for h in run.handoffs
            ):
                continue
            summary = f"{turn.agent}'s output was cut off by the model's token limit"
            yield Finding(
                MALFORMED_PAYLOAD,
                step,
                step,
                summary,
                step.end,
                excerpt=payloads.answer_of(step).text,
                signature="output was cut off by the model's token limit",
            )


def _framework_answers(run: Run, is_suspect: bool) -> Iterator[Finding]:
    """Check a framework's spans, where an agent's output is its model's last answer."""
    seen: list[Defect] = []
    for turn in run.turns:
        step = last_model_call(turn, turn.end)
        if step is None or turn.start_step is None or turn.start_step.from_shim:
            continue
        answer = answers.answer_of(step)
        found = (
            find_defect(answer.text, is_suspect) if answer.text and not answer.requests else None
        )
        if found is None or payloads.output_of(step).is_truncated:
            continue
        if found.text.strip() == "[]" and not is_suspect:
            continue
        given = (answers.input_text(turn.start_step), *(each.text for each in turn.results))
        was_given = found in seen or any(contains_defect(text, found) for text in given)
        seen.append(found)
        if not was_given:
            summary = f"{turn.agent}'s answer {found.description}"
            yield Finding(
                MALFORMED_PAYLOAD,
                step,
                step,
                summary,
                step.end,
                excerpt=answer.text,
                bad_text=found.text,
                signature=mask_ids(f"answer {found.description}"),
            )
    for handoff in run.handoffs:
        if not handoff.source or handoff.source.role is not Role.SEND or handoff.source.from_shim:
            continue
        sent = payloads.input_of(handoff.source)
        if sent.text is not None and (found := find_defect(sent.text, is_suspect)):
            summary = f"{handoff.sender}'s message to {handoff.receiver} {found.description}"
            yield Finding(
                MALFORMED_PAYLOAD,
                handoff.source,
                handoff.source,
                summary,
                handoff.sent_ns,
                via=[handoff],
                excerpt=sent.text,
                signature=mask_ids(f"message {found.description}"),
            )


class _ShimPayloads:
    def __init__(self, run: Run, is_suspect: bool) -> None:
        self._run, self._is_suspect = run, is_suspect
        self._handoffs_by_payload: dict[Step, list[Handoff]] = defaultdict(list)
        for handoff in run.handoffs:
            if handoff.source is not None and handoff.channel is not Channel.CALL:
                self._handoffs_by_payload[handoff.payload_step or handoff.source].append(handoff)
        self._callees: dict[Turn | None, list[Turn]] = defaultdict(list)
        for turn in sorted(run.turns, key=lambda each: each.end):
            self._callees[turn.caller].append(turn)
        self._violations: dict[Step, str] = {}

    def findings(self) -> Iterator[Finding]:
        for turn in self._run.turns:
            yield from self._check_arguments(turn)
        for step in (step for step in self._run.steps if step.from_shim):
            if step.role is Role.SEND or (
                step.role is Role.STATE_WRITE and step in self._handoffs_by_payload
            ):
                yield from self._check_sent(step)
            elif step.role is Role.AGENT and step.error is None:
                yield from self._check_returned(step)

    def _check_arguments(self, turn: Turn) -> Iterator[Finding]:
        """A violation of `accepts` is blamed on the agent that produced the value."""
        for handoff in turn.inbound:
            links = handoff.target.span.links if handoff.target else []
            for link in links:
                violation = link["attributes"].get(semconv.INPUT + semconv.VIOLATION)
                if violation and handoff.source and link["span_id"] == handoff.source.span.span_id:
                    self._violations[handoff.source] = str(violation)
        start_step = turn.start_step
        if start_step is None or not start_step.from_shim:
            return
        arguments = payloads.input_of(start_step)
        passed = (
            h for h in turn.inbound if h.channel is Channel.VALUE or (h.starts_turn and h.status)
        )
        source = next((h.payload_step or h.source for h in passed if h.source), None)
        call = [handoff for handoff in turn.inbound if handoff.channel is Channel.CALL]
        if arguments.violation and source is not None:
            self._violations[source] = arguments.violation
        elif call and call[0].source is not None:
            subject = f"{call[0].sender}'s call to {turn.agent}"
            # An empty argument is often a default.
            yield from self._check(
                call[0].source, start_step, start_step.start, arguments, subject, call, lenient=True
            )
        elif arguments.violation:
            summary = f"{turn.agent}'s input is {arguments.violation}"
            yield Finding(
                MALFORMED_PAYLOAD,
                start_step,
                start_step,
                summary,
                start_step.start,
                agent="(entry)",
                excerpt=arguments.text,
                signature=_signature(f"{turn.agent}'s input", None, arguments),
            )

    def _check_sent(self, step: Step) -> Iterator[Finding]:
        payload = payloads.input_of(step)._replace(violation=self._violations.get(step))
        via = self._handoffs_by_payload.get(step, [])
        if step.role is Role.STATE_WRITE:
            subject = f"{step.turn.agent}'s write to {step.label}"
        else:
            receivers = ", ".join(dict.fromkeys(h.receiver for h in via)) or step.label
            subject = f"{step.turn.agent}'s message" + (f" to {receivers}" if receivers else "")
        # None is the usual signal to stop, and a new board often starts with empty lists.
        is_blank = payload.text == "null" or (
            step.role is Role.STATE_WRITE and payload.text in ("[]", "{}")
        )
        if payload.text == "null" and any(h.turn and h.turn.failure for h in via):
            payload = payload._replace(text="")
        elif is_blank and not payload.violation:
            return
        yield from self._check(step, step, step.end, payload, subject, via)

    def _check_returned(self, step: Step) -> Iterator[Finding]:
        result = payloads.output_of(step)
        result = result._replace(violation=result.violation or self._violations.get(step))
        # An empty result is often correct. It is a defect only if its receiver then fails.
        receivers = [
            step.turn.caller,
            *(handoff.turn for handoff in self._handoffs_by_payload.get(step, ())),
        ]
        receiver_failed = any(turn and turn.failure for turn in receivers)
        had_effect = receiver_failed or self._was_only_input(step)
        if result.violation or result.text not in ("[]", "{}") or had_effect:
            yield from self._check(
                step, step, step.end, result, f"{step.turn.agent}'s result", None
            )

    def _was_only_input(self, step: Step) -> bool:
        """Whether it is an empty object that became another agent's only argument.

        Empty lists do not count, because they are often a correct answer.
        """
        if payloads.output_of(step).text != "{}":
            return False
        start_steps = (h.turn.start_step for h in self._run.handoffs if h.source is step and h.turn)
        arguments = (
            parse_json(payloads.input_of(start_step).text)
            for start_step in start_steps
            if start_step
        )
        return any(isinstance(v, dict) and list(v.values()) in ([], [{}]) for v in arguments)

    def _check(
        self,
        source: Step,
        shown_at: Step,
        at_ns: int,
        payload: Payload,
        subject: str,
        via: list[Handoff] | None,
        lenient: bool = False,
    ) -> Iterator[Finding]:
        turn = source.turn
        found = (
            find_defect(payload.text, self._is_suspect)
            if payload.text is not None and not payload.is_truncated
            else None
        )
        if found and (
            self._had_received(turn, at_ns, found)
            or (lenient and not found.text.strip() and not shown_at.turn.failure)
        ):
            return
        if found is None and payload.violation is None:
            return
        problem = found.description if found else f"is {payload.violation}"
        if found and payload.violation:
            problem += f", and is {payload.violation}"
        call = last_model_call(turn, at_ns)
        answer = payloads.answer_of(call).text if call else None
        came_from_model = answer is not None and (
            contains_defect(answer, found) if found else answer == payload.text
        )
        cause = call if call and came_from_model else source
        yield Finding(
            MALFORMED_PAYLOAD,
            shown_at,
            cause,
            f"{subject} {problem}",
            at_ns,
            via=via,
            is_return=via is None,
            excerpt=payload.text,
            bad_text=found.text if found else payload.text,
            signature=_signature(_carrier(source, shown_at), found, payload),
        )

    def _had_received(self, turn: Turn, by_ns: int, found: Defect) -> bool:
        count = bisect_right(turn.inbound, by_ns, key=lambda handoff: handoff.received_ns)
        sources = (h.payload_step for h in turn.inbound[max(count - _MAX_LOOK_BACK, 0) : count])
        seen = [
            payloads.input_of(s) for s in sources if s and s.role in (Role.SEND, Role.STATE_WRITE)
        ]
        if turn.start_step is not None:
            seen.append(payloads.input_of(turn.start_step))
        callees = self._callees[turn if turn.start_step else None]
        count = bisect_right(callees, by_ns, key=lambda callee: callee.end)
        seen += [
            payloads.output_of(c.end_step)
            for c in callees[max(count - _MAX_LOOK_BACK, 0) : count]
            if c.end_step
        ]
        return any(contains_defect(each.text, found) for each in seen)


def _carrier(source: Step, shown_at: Step) -> str:
    """What held the payload. A message's receivers are left out, since they vary between runs."""
    if shown_at is not source:
        return f"call to {shown_at.turn.agent}"
    if source.role is Role.STATE_WRITE:
        return f"write to {source.label}"
    return "message" if source.role is Role.SEND else "result"


def _signature(carrier: str, found: Defect | None, payload: Payload) -> str:
    if found:
        return mask_ids(f"{carrier} {found.description}")
    # The same fault in several items of a list is one fault.
    contract, colon, faults = mask_ids(payload.violation or "").partition(": ")
    distinct = "; ".join(dict.fromkeys(faults.split("; ")))
    return f"{mask_ids(carrier)} is {contract}{colon}{distinct}"


MALFORMED_PAYLOAD = FindingKind(
    name="malformed_payload",
    severity=Severity.HIGH,
    title="Malformed payload",
    advice="Validate the payload where it is produced, and retry or fail there.",
    detector=detect_malformed_payloads,
    is_bad_data=True,
)

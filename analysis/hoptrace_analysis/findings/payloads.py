"""`malformed_payload`: against the agent that produced it, and not those that passed it on."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator

from hoptrace._protocol import semconv
from hoptrace_analysis.content import payloads
from hoptrace_analysis.content.payloads import Payload
from hoptrace_analysis.findings.defects import Defect, contains_defect, find_defect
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

_LOOK_BACK = 50


def detect_malformed_payloads(run: Run) -> Iterator[Finding]:
    yield from _cut_off(run)
    if any(step.from_shim for step in run.steps):
        yield from _Payloads(run).findings()
    else:
        yield from _answers(run)


def last_model_call(turn: Turn, before_ns: int) -> Step | None:
    """The turn's latest call by then, if that was to a model and succeeded."""
    index = bisect_right(turn.calls, before_ns, key=lambda call: call.step.start)
    call = turn.calls[index - 1] if index else None
    return call.step if call and call.request and call.step.error is None else None


def _cut_off(run: Run) -> Iterator[Finding]:
    for turn in dict.fromkeys([call.step.turn for call in run.calls if call.hit_token_limit]):
        if turn.start_step is None:
            continue
        models = [call for call in turn.calls if call.request is not None]
        for call, following in zip(models, [*models[1:], None], strict=False):
            step = call.step
            if not call.hit_token_limit:
                continue
            # A long turn may hand the stump on well before its last call.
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
            )


def _answers(run: Run) -> Iterator[Finding]:
    """In a framework's spans, what an agent passes on is its model's last answer."""
    if run.status != "error" and not any(step.role is Role.SCORE for step in run.steps):
        return  # Reading every answer of every run would slow ingestion, for little.
    for turn in run.turns:
        step = last_model_call(turn, turn.end)
        said = payloads.answer_of(step) if step else Payload()
        if step and said.text and not said.is_truncated and (found := find_defect(said.text)):
            summary = f"{turn.agent}'s answer {found.description}"
            yield Finding(MALFORMED_PAYLOAD, step, step, summary, step.end, excerpt=said.text)
    for handoff in run.handoffs:
        sent = (
            payloads.input_of(handoff.source)
            if handoff.source and handoff.source.role is Role.SEND
            else Payload()
        )
        if handoff.source and sent.text is not None and (found := find_defect(sent.text)):
            summary = f"{handoff.sender}'s message to {handoff.receiver} {found.description}"
            yield Finding(
                MALFORMED_PAYLOAD,
                handoff.source,
                handoff.source,
                summary,
                handoff.sent_ns,
                via=[handoff],
                excerpt=sent.text,
            )


class _Payloads:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._carriers: dict[Step, list[Handoff]] = defaultdict(list)
        for handoff in run.handoffs:
            if handoff.source is not None and handoff.channel is not Channel.CALL:
                self._carriers[handoff.payload_step or handoff.source].append(handoff)
        self._callees: dict[Turn | None, list[Turn]] = defaultdict(list)
        for turn in sorted(run.turns, key=lambda each: each.end):
            self._callees[turn.caller].append(turn)
        self._breaches: dict[Step, str] = {}

    def findings(self) -> Iterator[Finding]:
        for turn in self._run.turns:
            yield from self._arguments(turn)
        for step in self._run.steps:
            if step.role is Role.SEND or (step.role is Role.STATE_WRITE and step in self._carriers):
                yield from self._sent(step)
            elif step.role is Role.AGENT and step.error is None:
                yield from self._returned(step)

    def _arguments(self, turn: Turn) -> Iterator[Finding]:
        """A broken `accepts` is put down to whoever produced the value."""
        for handoff in turn.inbound:
            links = handoff.target.span.links if handoff.target else []
            for link in links:
                breach = link["attributes"].get(semconv.INPUT + semconv.BREACH)
                if breach and handoff.source and link["span_id"] == handoff.source.span.span_id:
                    self._breaches[handoff.source] = str(breach)
        head = turn.start_step
        if head is None or not head.from_shim:
            return
        given = payloads.input_of(head)
        passed = (
            h for h in turn.inbound if h.channel is Channel.VALUE or (h.starts_turn and h.status)
        )
        source = next((h.payload_step or h.source for h in passed if h.source), None)
        call = [handoff for handoff in turn.inbound if handoff.channel is Channel.CALL]
        if given.violation and source is not None:
            self._breaches[source] = given.violation
        elif call and call[0].source is not None:
            what = f"{call[0].sender}'s call to {turn.agent}"
            # An empty argument is often a default.
            yield from self._check(
                call[0].source, head, head.start, given, what, call, lenient=True
            )
        elif given.violation:
            summary = f"{turn.agent}'s input is {given.violation}"
            yield Finding(
                MALFORMED_PAYLOAD,
                head,
                head,
                summary,
                head.start,
                agent="(entry)",
                excerpt=given.text,
            )

    def _sent(self, step: Step) -> Iterator[Finding]:
        payload = payloads.input_of(step)._replace(violation=self._breaches.get(step))
        via = self._carriers.get(step, [])
        if step.role is Role.STATE_WRITE:
            what = f"{step.turn.agent}'s write to {step.label}"
        else:
            receivers = ", ".join(dict.fromkeys(h.receiver for h in via)) or step.label
            what = f"{step.turn.agent}'s message" + (f" to {receivers}" if receivers else "")
        # None is the usual signal to stop, and a new board often starts with empty lists.
        is_blank = payload.text == "null" or (
            step.role is Role.STATE_WRITE and payload.text in ("[]", "{}")
        )
        if payload.text == "null" and any(h.turn and h.turn.failure for h in via):
            payload = payload._replace(text="")
        elif is_blank and not payload.violation:
            return
        yield from self._check(step, step, step.end, payload, what, via)

    def _returned(self, step: Step) -> Iterator[Finding]:
        result = payloads.output_of(step)
        result = result._replace(violation=result.violation or self._breaches.get(step))
        # Finding nothing is often the right answer. It is a fault if its taker then fails.
        takers = [step.turn.caller, *(handoff.turn for handoff in self._carriers.get(step, ()))]
        is_choked_on = any(turn and turn.failure for turn in takers)
        is_felt = is_choked_on or self._was_all_it_got(step)
        if result.violation or result.text not in ("[]", "{}") or is_felt:
            yield from self._check(
                step, step, step.end, result, f"{step.turn.agent}'s result", None
            )

    def _was_all_it_got(self, step: Step) -> bool:
        """An empty list is often a true answer. An empty record that is handed on is not."""
        if payloads.output_of(step).text != "{}":
            return False
        heads = (h.turn.start_step for h in self._run.handoffs if h.source is step and h.turn)
        given = (parse_json(payloads.input_of(head).text) for head in heads if head)
        return any(isinstance(v, dict) and list(v.values()) in ([], [{}]) for v in given)

    def _check(
        self,
        source: Step,
        shown_at: Step,
        at_ns: int,
        payload: Payload,
        what: str,
        via: list[Handoff] | None,
        lenient: bool = False,
    ) -> Iterator[Finding]:
        turn = source.turn
        found = (
            find_defect(payload.text)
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
        said = payloads.answer_of(call).text if call else None
        is_models = said is not None and (
            contains_defect(said, found) if found else said == payload.text
        )
        cause = call if call and is_models else source
        yield Finding(
            MALFORMED_PAYLOAD,
            shown_at,
            cause,
            f"{what} {problem}",
            at_ns,
            via=via,
            is_return=via is None,
            excerpt=payload.text,
            bad_text=found.text if found else payload.text,
        )

    def _had_received(self, turn: Turn, by_ns: int, found: Defect) -> bool:
        count = bisect_right(turn.inbound, by_ns, key=lambda handoff: handoff.received_ns)
        sources = (h.payload_step for h in turn.inbound[max(count - _LOOK_BACK, 0) : count])
        seen = [
            payloads.input_of(s) for s in sources if s and s.role in (Role.SEND, Role.STATE_WRITE)
        ]
        if turn.start_step is not None:
            seen.append(payloads.input_of(turn.start_step))
        callees = self._callees[turn if turn.start_step else None]
        count = bisect_right(callees, by_ns, key=lambda callee: callee.end)
        seen += [
            payloads.output_of(c.end_step)
            for c in callees[max(count - _LOOK_BACK, 0) : count]
            if c.end_step
        ]
        return any(contains_defect(each.text, found) for each in seen)


MALFORMED_PAYLOAD = FindingKind(
    name="malformed_payload",
    severity=Severity.HIGH,
    title="Malformed payload",
    advice="Validate the payload where it is produced, and retry or fail there.",
    detector=detect_malformed_payloads,
    is_bad_data=True,
)

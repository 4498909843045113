"""Finds the suspects: the earliest findings that could have led to a symptom."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from hoptrace_analysis.content import payloads
from hoptrace_analysis.findings import sort_findings
from hoptrace_analysis.findings.answers import INVALID_TOOL_CALL, UNSOURCED_CLAIM
from hoptrace_analysis.findings.defects import Defect, contains_defect
from hoptrace_analysis.findings.duplicates import DUPLICATE_WORK
from hoptrace_analysis.findings.errors import ERROR
from hoptrace_analysis.findings.messages import UNREAD_MESSAGE
from hoptrace_analysis.findings.payloads import MALFORMED_PAYLOAD, detect_malformed_payloads
from hoptrace_analysis.findings.repeats import LOOP
from hoptrace_analysis.findings.scores import format_score, low_scores
from hoptrace_analysis.findings.spending import BLOATED_HANDOFF
from hoptrace_analysis.findings.waste import count_waste
from hoptrace_analysis.model import Channel, Finding, Role, Run, Step, Turn
from hoptrace_analysis.model.expired_format import is_expired
from hoptrace_analysis.rootcause.causal_graph import (
    Edge,
    Reach,
    Upstream,
    build_graph,
    downstream_calls,
)
from hoptrace_analysis.text.outcomes import is_outage

_TOO_LARGE = re.compile(
    r"context|too (?:long|large|many tokens)|token limit|\b413\b", re.IGNORECASE
)
_MAX_SYMPTOMS = 5
MAX_SUSPECTS = 5


class _Tier(IntEnum):
    """Suspects are ranked by tier, and by time within a tier."""

    BAD_DATA_RECEIVED = 0  # Bad data that is recorded as reaching the symptom.
    UNFOUNDED_ANSWER = 1  # An answer with no evidence, or against it.
    BAD_DATA_UPSTREAM = 2  # Bad data that may have reached it.
    DISRUPTION = 3  # A loop, a retry storm, a lost message or a missing result.
    ERROR_ORIGIN = 4  # The step at which the symptom's own error began.
    MODEL_MISTAKE = 5  # An unsourced claim, or a request that was invalid or failed.
    SWALLOWED_ERROR = 6


class Symptom(NamedTuple):
    step: Step
    turn: Turn
    at_ns: int
    text: str  # A clause, such as "writer failed with KeyError".
    error: Finding | None = None


class Suspect(NamedTuple):
    finding: Finding
    symptom: Symptom
    chain: list[Edge]
    confidence: str


@dataclass(slots=True)
class Diagnosis:
    symptoms: list[Symptom]
    suspects: list[Suspect] = field(default_factory=list)
    # The edges into the symptom, nearest first, to read when there is no suspect.
    read_first: list[Edge] = field(default_factory=list)
    # For each failure, its own first suspect.
    causes: dict[Finding, Finding] = field(default_factory=dict)


def find_suspects(
    run: Run, start: Step | None = None, upstream_runs: Sequence[Run] = ()
) -> Diagnosis:
    """Rank the run's suspects, and charge the first one for what it wasted.

    `start` is a step to use as the symptom. `upstream_runs` are other runs from which this one took
    values, messages or state.
    """
    symptoms = [_requested_symptom(run, start)] if start else _symptoms(run)
    result = Diagnosis(symptoms)
    if not symptoms:
        return result
    merged = _merge_upstream_runs(run, upstream_runs) if upstream_runs else run
    graph = build_graph(merged)
    ranked: list[tuple[tuple[int, bool, int], Suspect]] = []
    for symptom in symptoms[:_MAX_SYMPTOMS]:
        upstream = Upstream(graph, symptom.turn, symptom.at_ns)
        for finding in merged.findings:
            if assessed := _assess(finding, symptom, upstream):
                tier, suspect = assessed
                is_in_other_run = finding.cause.span.trace_id not in run.trace_ids
                if is_in_other_run:
                    tier = max(tier, _Tier.BAD_DATA_UPSTREAM)
                ranked.append(((tier, is_in_other_run, finding.at_ns), suspect))
        if not result.read_first:
            reaches = (*upstream.handoffs.values(), *upstream.returns.values())
            nearest = sorted(reaches, key=lambda reach: -reach.until_ns)
            result.read_first = list(dict.fromkeys(r.edge for r in nearest if r.edge))[
                :MAX_SUSPECTS
            ]
    ordered = [suspect for _, suspect in sorted(ranked, key=lambda entry: entry[0])]
    for _ in range(MAX_SUSPECTS):
        if not ordered or not (earlier := _bad_input_of(ordered, graph)):
            break
        ordered.insert(0, earlier)
    distinct: dict[object, Suspect] = {}
    for suspect in ordered:
        # An error has one culprit, but a wrong answer may be due to any of an agent's steps.
        finding = suspect.finding
        if suspect.symptom.error:
            result.causes.setdefault(suspect.symptom.error, finding)
        if distinct and suspect.confidence == "high":  # Only a first suspect is measured as that.
            suspect = suspect._replace(confidence="medium")
        distinct.setdefault(
            finding.blamed_agent if suspect.symptom.error else finding.cause, suspect
        )
    result.suspects = list(distinct.values())[:MAX_SUSPECTS]
    run.findings += (s.finding for s in result.suspects if s.finding not in run.findings)
    sort_findings(run)
    if result.suspects:
        _charge_waste(run, graph, result.suspects[0].finding)
    return result


def _bad_input_of(ordered: list[Suspect], graph: list[Edge]) -> Suspect | None:
    """Another suspect whose bad data the first one had received, and so only reacted to."""
    first, *others = ordered
    reaction = first.finding
    earlier = [s for s in others if s.finding.kind.is_bad_data and s.finding.at_ns < reaction.at_ns]
    if not earlier or reaction is first.symptom.error:
        return None
    upstream = Upstream(graph, reaction.cause.turn, reaction.at_ns)
    as_symptom = first.symptom._replace(turn=reaction.cause.turn)
    for suspect in earlier:
        reach = _path_to_symptom(suspect.finding, as_symptom, upstream)
        if reach and reach.edge and not reach.is_doubtful:
            return suspect._replace(chain=reach.chain() + first.chain, confidence="medium")
    return None


def charge_root_cause(run: Run) -> None:
    """Charge the first suspect for its waste, and link each failure to its cause.

    An expired run has both saved.
    """
    if run.findings and not any(is_expired(step.span) for step in run.steps):
        for failure, cause in find_suspects(run).causes.items():
            failure.caused_by = None if cause is failure else cause.problem


def _merge_upstream_runs(run: Run, upstream_runs: Sequence[Run]) -> Run:
    """Combine the runs into one, and check the payloads that pass between them."""
    runs = [*upstream_runs, run]
    merged = Run(
        [t for each in runs for t in each.traces], [s for each in runs for s in each.steps], []
    )
    steps = {step.ref: step for step in merged.steps}
    for handoff in run.handoffs:
        if handoff.source is None and handoff.source_ref is not None:
            handoff.source = handoff.payload_step = steps.get(handoff.source_ref)
    merged.status = run.status
    merged.turns = [turn for each in runs for turn in each.turns]
    merged.handoffs = [handoff for each in runs for handoff in each.handoffs]
    upstream_findings = (
        f for f in detect_malformed_payloads(merged) if f.cause.span.trace_id not in run.trace_ids
    )
    merged.findings = [*run.findings, *filter(run.reports, upstream_findings)]
    return merged


def _symptoms(run: Run) -> list[Symptom]:
    symptoms = [_error_symptom(finding) for finding in run.findings if finding.fails_run]
    last_turns = {turn.agent: turn for turn in sorted(run.turns, key=lambda turn: turn.end)}
    for step, agent, scored_step, _ in low_scores(run):
        turn = scored_step.turn if scored_step else last_turns.get(agent or "")
        if turn is None or turn.start_step is None:
            turn = max(run.turns, key=lambda each: each.end, default=step.turn)
        text = f"{agent or 'the run'} scored {format_score(step.value or 0)} on {step.label}"
        symptoms.append(Symptom(step, turn, turn.end if agent else run.end, text))
    return symptoms


def _error_symptom(finding: Finding) -> Symptom:
    step = finding.step
    if finding.kind is not ERROR:
        # A dead letter's symptom is where the message was last tried.
        return Symptom(step, finding.cause.turn, finding.cause.end, finding.summary, finding)
    return Symptom(
        step, step.turn, step.end, f"{step.turn.agent} failed with {step.error}", finding
    )


def _requested_symptom(run: Run, step: Step) -> Symptom:
    error = next((f for f in run.findings if f.kind is ERROR and f.step is step), None)
    if error is not None:
        return _error_symptom(error)
    return Symptom(step, step.turn, step.end, f"{step.turn.agent} reached {step.span.name}")


def _assess(finding: Finding, symptom: Symptom, upstream: Upstream) -> tuple[_Tier, Suspect] | None:
    """The finding as a suspect, with its tier, or None if it is not one."""
    if finding is symptom.error:
        return _Tier.ERROR_ORIGIN, Suspect(finding, symptom, [], "medium")
    reach = _path_to_symptom(finding, symptom, upstream)
    assessed = reach and _assess_reached(finding, symptom, upstream, reach)
    if assessed or symptom.error is not None or finding.at_ns > symptom.at_ns:
        return assessed
    chain = reach.chain() if reach else []
    if finding.kind.is_wrong_answer:
        is_strong = reach is not None and finding.kind is not UNSOURCED_CLAIM
        tier = _Tier.UNFOUNDED_ANSWER if is_strong else _Tier.MODEL_MISTAKE
        return tier, Suspect(finding, symptom, chain, "medium" if reach else "low")
    is_request = finding.cause.role is Role.MODEL and finding.cause is not finding.step
    if finding.kind is INVALID_TOOL_CALL or (
        finding.kind in (ERROR, DUPLICATE_WORK) and is_request
    ):
        return _Tier.MODEL_MISTAKE, Suspect(finding, symptom, chain, "low")
    return None


def _assess_reached(
    finding: Finding, symptom: Symptom, upstream: Upstream, reach: Reach
) -> tuple[_Tier, Suspect] | None:
    """Assess a fault in the flow of work, from which a path leads to the symptom."""
    chain = reach.chain()
    if finding.kind is UNREAD_MESSAGE and not _recipient_turns(finding.cause, upstream):
        return _Tier.DISRUPTION, Suspect(finding, symptom, chain, "low")
    if finding.kind.is_bad_data or finding.kind is UNREAD_MESSAGE:
        is_sure = not reach.is_doubtful or _was_passed_on(finding, chain)
        # Bad data does not cause an outage, and a result that was requested again was not used.
        is_call = symptom.step.role in (Role.TOOL, Role.MODEL)
        if is_call and is_outage(symptom.step.error):
            return None
        is_handed_on = bool(chain and chain[0].handoff)
        is_blank = finding.bad_text == "[]" or (finding.bad_text == "{}" and not is_handed_on)
        if (
            finding.is_return
            and not is_sure
            and (is_blank or _was_called_again(finding.cause.turn, upstream))
        ):
            return None
        is_clear_cause = finding.kind is MALFORMED_PAYLOAD and symptom.error is not None
        confidence = "low" if not is_sure else "high" if is_clear_cause else "medium"
        tier = _Tier.BAD_DATA_RECEIVED if is_sure else _Tier.BAD_DATA_UPSTREAM
        return tier, Suspect(finding, symptom, chain, confidence)
    is_too_large = finding.kind is BLOATED_HANDOFF and _TOO_LARGE.search(symptom.step.error or "")
    if is_too_large or (finding.kind.is_repetition and not _succeeded_later(finding)):
        return _Tier.DISRUPTION, Suspect(finding, symptom, chain, "medium")
    # An agent failed, its error was swallowed and it was not retried, so its result is missing.
    turn = finding.step.turn
    if (
        finding.kind is ERROR
        and turn.failure
        and not _succeeded_later(finding)
        and turn is not symptom.turn
    ):
        had_effect = symptom.error is None or not reach.is_doubtful or _lacked_input(symptom.turn)
        tier = _Tier.DISRUPTION if had_effect else _Tier.SWALLOWED_ERROR
        return tier, Suspect(finding, symptom, chain, "medium" if had_effect else "low")
    is_separate = turn is not symptom.turn or symptom.error is None
    if finding.kind is ERROR and is_separate and _was_swallowed(finding):
        # Agents often manage without a tool, so this alone does not outrank a failure.
        had_effect = symptom.error is None or _lacked_input(symptom.turn)
        tier = _Tier.DISRUPTION if had_effect else _Tier.SWALLOWED_ERROR
        return tier, Suspect(finding, symptom, chain, "low")
    return None


def _was_swallowed(finding: Finding) -> bool:
    """Whether a tool failed and its agent answered anyway, with no later tool call succeeding."""
    last = (finding.step, *finding.evidence)[-1]
    if last.role is not Role.TOOL or last.turn.failure is not None:
        return False
    later = (c.step for c in last.turn.calls if c.request is None and c.step.start >= last.end)
    return all(step.error is not None for step in later)


def _recipient_turns(send: Step, upstream: Upstream) -> list[Turn]:
    return [t for t in upstream.turns if t.agent == send.recipient and t.end > send.end]


def _path_to_symptom(finding: Finding, symptom: Symptom, upstream: Upstream) -> Reach | None:
    if finding.kind is UNREAD_MESSAGE:
        # It did harm by not arriving, so what counts is whether its recipient led to the symptom.
        send = finding.cause
        if missed := _recipient_turns(send, upstream):
            return upstream.of(missed[0], send.end)
        # With an unknown recipient, the only evidence is that its sender led to the symptom.
        return upstream.of(send.turn, send.end) if finding.has_unknown_recipient else None
    if finding.via is not None:
        reaches = [upstream.handoffs[h] for h in finding.via if h in upstream.handoffs]
        return min(reaches, key=lambda reach: reach.is_doubtful, default=None)
    turn = finding.cause.turn
    if finding.is_return and turn is not symptom.turn:
        return upstream.returns.get(turn)
    return upstream.of(turn, min(finding.at_ns, turn.end))


def _was_passed_on(finding: Finding, chain: list[Edge]) -> bool:
    """Whether the offending text appears in the input of an agent further along the chain."""
    if finding.bad_text is None:
        return False
    defect = Defect("", finding.bad_text)
    # The handoff where it was found always contains it, so that one is no evidence.
    origins = set(finding.via or ())
    payload_steps = (
        h.handoff.payload_step for h in chain if h.handoff and h.handoff not in origins
    )
    return any(
        step and contains_defect(payloads.input_of(step).text, defect) for step in payload_steps
    )


def _was_called_again(turn: Turn, upstream: Upstream) -> bool:
    same = (t for t in upstream.returns if t.agent == turn.agent and t.caller is turn.caller)
    digest = turn.start_step and turn.start_step.input_digest
    return any(
        t.start >= turn.end and t.start_step and t.start_step.input_digest == digest for t in same
    )


def _succeeded_later(finding: Finding) -> bool:
    """Whether the operation that failed, once or many times, succeeded in the end."""
    if finding.kind is LOOP:
        return False
    last = (finding.step, *finding.evidence)[-1]
    retries = (s for s in last.turn.steps if s.span.name == last.span.name and s.start >= last.end)
    return last.turn.was_retried or any(step.error is None for step in retries)


def _lacked_input(turn: Turn) -> bool:
    read_missing_key = any(s.role is Role.STATE_READ and not s.links for s in turn.steps)
    arguments = (payloads.input_of(turn.start_step).text if turn.start_step else None) or ""
    return read_missing_key or any(blank in arguments for blank in (":null", ':""', ":[]", ":{}"))


def _charge_waste(run: Run, graph: list[Edge], root_cause: Finding) -> None:
    """Charge the root cause for every call that was made with its result."""
    if not root_cause.kind.is_bad_data and root_cause.kind is not ERROR:
        return
    if root_cause.via is not None:
        starts = [
            (h.turn, h.turn.start if h.channel is Channel.CALL else h.received_ns)
            for h in root_cause.via
            if h.turn
        ]
    else:
        starts = [(root_cause.cause.turn, root_cause.at_ns)]
    own_calls = [call for call in root_cause.cause.turn.calls if call.step is root_cause.cause]
    wasted = (*own_calls, *root_cause.wasted_calls, *downstream_calls(graph, starts))
    root_cause.wasted_calls = [call for call in wasted if call.step.span.trace_id in run.trace_ids]
    for finding in run.findings:
        finding.is_root_cause = finding is root_cause
    count_waste(run)

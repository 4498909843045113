"""Ranks steps to read first, for a run that was scored low. They rest on less than a finding."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from hoptrace_analysis.content import answers, prompt_notes
from hoptrace_analysis.content.results import final_call, turn_answer
from hoptrace_analysis.findings.answers.evidence import failure_in, is_echo
from hoptrace_analysis.findings.answers.unsourced_claim import unsourced_claims
from hoptrace_analysis.findings.scores import low_scores
from hoptrace_analysis.formatting.humanize import one_line
from hoptrace_analysis.model import Run, Step, Turn
from hoptrace_analysis.rootcause.provenance.description import describe
from hoptrace_analysis.rootcause.provenance.origin import trace_quote
from hoptrace_analysis.rootcause.provenance.transcript import Transcript
from hoptrace_analysis.text import quotes, sentences
from hoptrace_analysis.text.words import stems

_MAX_TURNS = 30
_MAX_CLAUSES = 12
_CONVERSATION = 3  # Turns of one agent.
_REQUEST_CHARS = 600
_CLAUSE = re.compile(r"(?:[^.!?,;:\n]|[.,](?=\S))+")
_PASSAGE_CHARS = 2000


class Lead(NamedTuple):
    kind: str  # Public: it is the `kind` of a suspect.
    step: Step
    reason: str
    excerpt: str | None
    confidence: str = "low"


def quoted_leads(run: Run, transcript: Transcript) -> Iterator[Lead]:
    """Where the words that a low score's comment quotes entered the run."""
    for score in low_scores(run):
        said = [e.document.text for e in transcript.entries if e.kind in ("model", "result")]
        asked = [entry.document.text for entry in transcript.entries if entry.kind == "request"]
        for quote in quotes.quoted_in(score.comment or "", said[-1:] + said[-2:-1], asked[:1]):
            found = trace_quote(transcript, run, quote)
            if found and found.kind != "request":
                excerpt = found.drop.payload if found.drop else found.path[0].excerpt
                yield Lead("quoted_claim", found.step, describe(quote, found), excerpt, "medium")
                break


def weak_leads(run: Run, transcript: Transcript, scored: Turn) -> Iterator[Lead]:
    """The steps that made the most of the answer themselves, likeliest first."""
    turns = [turn for turn in (*run.turns, run.unowned) if turn.start <= scored.end]
    turns = sorted(turns, key=lambda turn: turn.end)[-_MAX_TURNS:]
    finals = [call for turn in turns if (call := final_call(turn))]
    answer = (turn_answer(scored) or "")[:_PASSAGE_CHARS]
    yield from _failed_requests(turns)
    # A conversation ends in courtesies, and is judged by what was done in it.
    is_conversation = sum(t.agent == scored.agent and not t.caller for t in turns) >= _CONVERSATION
    actions = _last_actions(turns)
    yield from islice(actions, 2 if is_conversation else 0)
    yield from _dropped_requirements(run, transcript, answer)
    for call in finals:
        if new := unsourced_claims(call, allow_arithmetic=False):
            reason = f"{call.turn.subject} stated “{new[0].claim.text}”, which no tool gave it"
            yield Lead("own_figure", call, reason, answers.answer_of(call).text)
    yield from islice(_interpretations(finals, answer), 3)
    yield from islice(actions, 1)
    for call in reversed(finals):
        reason = f"{call.turn.subject} wrote its answer here"
        yield Lead("answer", call, reason, answers.whole_text(answers.answer_of(call)) or None)
    for turn in reversed(turns):
        if turn.end_step and not final_call(turn):
            yield Lead("answer", turn.end_step, f"{turn.subject} answered here", turn_answer(turn))


def _failed_requests(turns: list[Turn]) -> Iterator[Lead]:
    for result in (result for turn in turns for result in turn.results):
        failure = failure_in(result)
        if failure and not failure.is_empty and not result.is_delegate and result.asked_by:
            later = (r for r in result.step.turn.results if r.step.start > result.step.end)
            if not any(r.name == result.name and not failure_in(r) for r in later):
                agent = result.step.turn.subject
                reason = (
                    f"{agent}'s request to {result.name} failed: {one_line(failure.quote, 160)}"
                )
                yield Lead("failed_request", result.asked_by, reason, result.request)


def _last_actions(turns: list[Turn]) -> Iterator[Lead]:
    for result in (result for turn in reversed(turns) for result in reversed(turn.results)):
        if result.asked_by and not result.is_delegate and not is_echo(result):
            reason = f"{result.step.turn.subject} chose what to ask of {result.name}"
            yield Lead("tool_request", result.asked_by, reason, result.request)


def _dropped_requirements(run: Run, transcript: Transcript, answer: str) -> Iterator[Lead]:
    request = next((e.document.text for e in transcript.entries if e.kind == "request"), "")
    # A long brief, and the lines before a question, have many parts that no delegate needs.
    request = request[request.rfind("\n", 0, max(request.find("?"), 0)) + 1 :]
    if len(request) > _REQUEST_CHARS:
        return
    in_answer = stems(answer)
    for clause in map(str.strip, _CLAUSE.findall(request)[:_MAX_CLAUSES]):
        words = stems(clause)
        if not sentences.is_condition(clause) or len(words & in_answer) >= len(words) / 2:
            continue
        found = trace_quote(transcript, run, clause)
        if found and found.drop:
            yield Lead(
                "dropped_requirement", found.step, describe(clause, found), found.drop.payload
            )


def _interpretations(finals: list[Step], answer: str) -> Iterator[Lead]:
    """The calls whose own words, which neither their input nor their tools had, fill the answer."""
    in_answer, ranked = stems(answer), []
    for call in finals:
        turn, text = call.turn, prompt_notes.prose_of(answers.answer_of(call))[:_PASSAGE_CHARS]
        given = [turn.start_step and answers.input_text(turn.start_step)]
        given += (result.text for result in turn.results if not is_echo(result))
        own = stems(text) - stems(" ".join(each[-20_000:] for each in given if each))
        has_tools = any(not result.is_delegate for result in turn.results)
        # The last agent of a team usually rewords what the others found.
        passed_on = len(own & in_answer) * (0.15 if call is finals[-1] and not has_tools else 1)
        ranked.append((passed_on + 0.5 * has_tools, call, has_tools, text))
    for score, call, has_tools, text in sorted(ranked, key=lambda each: -each[0]):
        if score and text:
            source = "what its tools returned" if has_tools else "what it was given"
            reason = f"{call.turn.subject} drew its own conclusions from {source}"
            yield Lead("interpretation", call, reason, text)

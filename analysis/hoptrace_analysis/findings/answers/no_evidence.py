"""Detects `no_evidence`: an agent that had tools answered before any tool call had succeeded."""

import re
from collections.abc import Iterator, Sequence

from hoptrace_analysis.content import answers, prompt_notes, tools
from hoptrace_analysis.content.results import final_call, ran_code, turn_answer
from hoptrace_analysis.findings.answers.evidence import (
    failure_in,
    is_echo,
    is_made_up,
    request_of,
    results_for,
)
from hoptrace_analysis.findings.answers.unsourced_claim import unsourced_claims
from hoptrace_analysis.formatting.humanize import one_line
from hoptrace_analysis.model import Finding, FindingKind, Result, Run, Severity, Step, Turn
from hoptrace_analysis.text import claims, sentences
from hoptrace_analysis.text.words import squash, stems

_MIN_REQUEST_WORDS = 3
_MAX_GIVEN_SHARE = 0.6  # Above this, the answer restates what the agent was given.
_MAX_TOOLS = 4
_MAX_CHARS = 20_000
_FIGURE = re.compile(r"\d+")


def detect_answers_without_evidence(run: Run) -> Iterator[Finding]:
    turns = [turn for turn in (*run.turns, run.unowned) if turn.calls]
    finals = ((turn, final_call(turn)) for turn in turns if not turn.failure)
    candidates = [
        (turn, call, offered)
        for turn, call in finals
        if call
        and (offered := _unused_tools(turn, call))
        and not any(map(_is_success, turn.results))
    ]
    if not candidates:
        return
    successes = {turn: next(filter(_is_success, turn.results), None) for turn in turns}
    first_ns = min((each.step.end for each in successes.values() if each), default=run.end)
    informed = {turn.agent for turn, success in successes.items() if success}
    transfers = {step.label for step in run.steps if step.transfers_to}
    flagged = {finding.cause for finding in run.findings if finding.kind.is_wrong_answer}
    for turn, call, tool_names in candidates:
        offered = [name for name in tool_names if name not in transfers]
        if not offered or turn.agent in informed or call in flagged:
            continue
        if call.start > first_ns and _may_use_others_results(call):
            continue
        if (answer := turn_answer(turn)) and _needs_evidence(call, answer):
            more = ", …" if len(offered) > _MAX_TOOLS else ""
            summary = (
                f"{turn.subject} answered although no tool call had succeeded (it had "
                f"{', '.join(offered[:_MAX_TOOLS])}{more}): “{one_line(answer, 140)}”"
            )
            evidence = [result.step for result in turn.results]
            yield Finding(
                NO_EVIDENCE,
                call,
                _first_to_say(turn, answer, call),
                summary,
                call.end,
                evidence=evidence,
                excerpt=answer,
                signature="answered although no tool call had succeeded",
            )


def _may_use_others_results(call: Step) -> bool:
    """It does not if it was only asked a short question."""
    request = request_of(call).strip()
    return len(sentences.SENTENCE.findall(request)) > 1 or not request.endswith("?")


def _is_success(result: Result) -> bool:
    """A tool's own report of a failure is left to `ignored_failure`."""
    if result.error is not None or (result.is_delegate and failure_in(result)):
        return False
    return not is_echo(result) and not is_made_up(result)


def _first_to_say(turn: Turn, answer: str, final: Step) -> Step:
    """The model call whose code printed the answer as if it had found it, or else the last."""
    key = squash(answer)
    printed = (r for r in turn.results if len(key) > 2 and key in squash(r.text or ""))
    return next(filter(None, (result.asked_by for result in printed)), final)


def _unused_tools(turn: Turn, call: Step) -> list[str]:
    """The tools with which the turn could have found something out, if its last call answered."""
    offered = prompt_notes.tools_of(call)
    if not offered and turn.start_step:
        offered = tools.offered_to_agent(turn.start_step)
    if not offered:
        return []
    answer = answers.answer_of(call)
    last_results = [result for result in turn.results if result.asked_by is call]
    if answer.requests and not last_results and turn.end_step:
        # A framework may take the answer out of a request, without running any tool.
        request, returned = answer.requests[0], answers.output_text(turn.end_step)
        last_results = [Result(turn.end_step, *request, returned or None, None, call)]
    is_final = not answer.requests or (last_results and all(map(is_echo, last_results)))
    if not is_final or any(step.transfers_to for step in turn.steps):
        return []
    if any(answers.answer_of(each.step).has_hidden_sources for each in turn.calls if each.request):
        return []
    # The tool that passed on the answer finds nothing out.
    passing = {request.name for request in answer.requests} | {r.name for r in last_results}
    names = [name for name in offered if name not in passing]
    return [*names, "code"] if ran_code(call) else names


def _needs_evidence(call: Step, answer: str) -> bool:
    """A greeting, a question back, a refusal or a restatement of what was given needs none."""
    sources = prompt_notes.sources_of(call)
    # The prompt may have results that have no spans here, such as those of an earlier run.
    unseen = sources.earlier_results + len(sources.results) - len(call.turn.results)
    if unseen > 0:
        results = results_for(call)
        if (
            sources.earlier_results
            or call.turn.results
            or not results
            or any(map(_is_success, results))
        ):
            return False
    request = request_of(call)
    is_question = "?" in request and any(map(str.isdigit, request))
    if request and not is_question and len(stems(request[:2000])) < _MIN_REQUEST_WORDS:
        return False
    if ran_code(call) or any(each.claim.kind != "name" for each in unsourced_claims(call)):
        return not sentences.asks_to_invent(request) or ran_code(call) is not None
    if not sentences.is_readable(answer) or sentences.is_small_talk(request):
        return False
    if sentences.asks_for_words(request) or _uses_figures_of(answer, request, sources.new_claims):
        return False
    # Once a tool has failed, any denial may be about that.
    subject = None if any(result.error for result in call.turn.results) else ""
    if sentences.asks_back(answer) or sentences.admits_failure(answer[:400], subject):
        return False
    said = " ".join(sentences.statements(answer))
    is_substantial = len(stems(said)) > len(stems(answer)) / 3 or any(map(str.isdigit, said))
    return is_substantial and sources.given_share <= _MAX_GIVEN_SHARE


def _uses_figures_of(answer: str, request: str, new_claims: Sequence[str]) -> bool:
    """Whether it works figures out from those of the request, or reads one from its prompt."""
    not_asked = claims.not_quoted_in(claims.find_claims(answer), request)
    if any(claim.kind != "name" and claim.text not in new_claims for claim in not_asked):
        return True
    figures = set(_FIGURE.findall(request[:_MAX_CHARS]))
    is_read = sentences.gives_context(request) and not figures.isdisjoint(_FIGURE.findall(answer))
    return is_read or bool(figures and (new_claims or "=" in answer))


NO_EVIDENCE = FindingKind(
    name="no_evidence",
    severity=Severity.MEDIUM,
    title="Answer without evidence",
    advice="Require a tool call before the answer, or tell the agent to say when it is answering "
    "from memory.",
    detector=detect_answers_without_evidence,
    wastes_calls=False,
    is_wrong_answer=True,
)

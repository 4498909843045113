"""Detects `no_evidence`: an agent that had tools answered before any tool call had succeeded."""

import re
from collections.abc import Iterator, Sequence

from hoptrace_analysis.content import answers, prompt_notes, tools
from hoptrace_analysis.content.results import final_call, ran_code, turn_answer
from hoptrace_analysis.findings.answers import outside_facts
from hoptrace_analysis.findings.answers.evidence import (
    calls_tools,
    failure_in,
    first_evidence,
    is_code,
    is_echo,
    request_of,
    results_for,
)
from hoptrace_analysis.findings.answers.unsourced_claim import unsourced_claims
from hoptrace_analysis.formatting.humanize import one_line
from hoptrace_analysis.model import Answer, Finding, FindingKind, Result, Run, Severity, Step, Turn
from hoptrace_analysis.text import claims, sentences
from hoptrace_analysis.text.words import stems

_MIN_REQUEST_WORDS = 3
_MAX_GIVEN_SHARE = 0.6  # Above this, the answer restates what the agent was given.
_MAX_TOOLS = 4
_MAX_CHARS = 20_000
_MAX_ASIDES = 2  # The statements that may come with a question back.
_SHORT_CHARS = 400
_SIGNATURE = "answered although no tool call had succeeded"
_LIST_NUMBER = re.compile(r"^\W*\d+\. ", re.MULTILINE)
_FIGURE = re.compile(r"\d+")


def detect_answers_without_evidence(run: Run) -> Iterator[Finding]:
    turns = [turn for turn in (*run.turns, run.unowned) if turn.calls]
    finals = ((turn, final_call(turn)) for turn in turns if not turn.failure)
    candidates = [
        (turn, call, offered)
        for turn, call in finals
        if call and (offered := _unused_tools(turn, call)) and not first_evidence(turn)
    ]
    if not candidates:
        return
    evidence = {turn: found for turn in turns if (found := first_evidence(turn))}
    first_ns = min((result.step.end for result in evidence.values()), default=run.end)
    informed = {turn.agent for turn in evidence}
    transfers = {step.label for step in run.steps if step.transfers_to}
    flagged = {finding.cause for finding in run.findings if finding.kind.is_wrong_answer}
    for turn, call, tool_names in candidates:
        offered = [name for name in tool_names if name not in transfers]
        if not offered or call in flagged or not (answer := turn_answer(turn)):
            continue
        is_first = call.start <= first_ns
        if ran_code(call) or _works_in_steps(turn):
            is_unfounded = _task_needs_evidence(call, answer, offered, is_first)
        else:
            is_alone = turn.agent not in informed and (
                is_first or not _may_use_others_results(call)
            )
            is_unfounded = is_alone and _reply_needs_evidence(call, answer, offered)
        if is_unfounded:
            yield from _findings(call, answer, offered, is_first)


def _findings(call: Step, answer: str, offered: list[str], is_first: bool) -> Iterator[Finding]:
    turn, quoted = call.turn, one_line(answer, 140)
    printed = _made_up_result(call, answer)
    if printed and printed.asked_by:
        yield Finding(
            NO_EVIDENCE,
            printed.step,
            printed.asked_by,
            f"{turn.subject}'s code called no tool, and printed what became the answer: “{quoted}”",
            printed.step.end,
            excerpt=printed.request,
            signature=_SIGNATURE,
        )
    names = ", ".join(offered[:_MAX_TOOLS]) + (", …" if len(offered) > _MAX_TOOLS else "")
    fault = _SIGNATURE if is_first else "answered although no tool call of its own had succeeded"
    yield Finding(
        NO_EVIDENCE,
        call,
        call,
        f"{turn.subject} {fault} (it had {names}): “{quoted}”",
        call.end,
        evidence=[result.step for result in turn.results],
        excerpt=answer,
        signature=_SIGNATURE,
    )


def _made_up_result(final: Step, answer: str) -> Result | None:
    """The output of earlier code that printed the answer as if it had found it."""
    key = re.compile(rf"(?<![\w.]){re.escape(answer.strip()[:200])}(?!\w)", re.IGNORECASE)
    earlier = (r for r in final.turn.results if is_code(r) and r.asked_by is not final)
    printed = (r for r in earlier if r.error is None and not calls_tools(r.step))
    return next((r for r in printed if answer.strip() and key.search(r.text or "")), None)


def _works_in_steps(turn: Turn) -> bool:
    return turn.start_step is not None and tools.works_in_steps(turn.start_step)


def _task_needs_evidence(call: Step, answer: str, offered: list[str], is_first: bool) -> bool:
    """An agent that works in steps needs evidence, unless its task shows that it does not.

    `is_first` says that no other agent had found anything out yet.
    """
    turn, request = call.turn, request_of(call)
    if answers.answer_of(call) == Answer():  # Then its code is unknown too.
        return False
    if _is_greeting(request) or _continues_earlier_work(call):
        return False
    if answer.rstrip().endswith("?") and len(sentences.statements(answer)) <= _MAX_ASIDES:
        return False
    has_tried = any(map(failure_in, turn.results))
    if has_tried and sentences.admits_failure(answer[:_SHORT_CHARS], ""):
        return False
    if not is_first:
        # What the others found may be in its request, or in what a delegate reported.
        figures = set(_FIGURE.findall(_LIST_NUMBER.sub("", answer)))
        is_given = figures <= set(_FIGURE.findall(request)) or any(
            result.is_delegate or _is_success(result) for result in turn.results
        )
        return not is_given and outside_facts.speaks_of_sources(turn, offered)
    if outside_facts.has_tried_outside(turn):
        return True
    if outside_facts.has_computed(turn):
        return not outside_facts.computes_from_task(turn, request, offered)
    return not outside_facts.is_self_contained(turn, request, answer, offered)


def _continues_earlier_work(call: Step) -> bool:
    """Whether its prompt has more results than this turn's steps can have given."""
    sources, turn = prompt_notes.sources_of(call), call.turn
    steps = {each.step.parent for each in turn.calls if each.request and each.step is not call}
    # A step that failed may have both an output and an error.
    own = sum(1 + bool(step.error) for step in steps if step and step is not turn.start_step)
    return sources.earlier_results + len(sources.results) > max(own, len(turn.results) - 1)


def _is_greeting(request: str) -> bool:
    is_question = "?" in request and any(map(str.isdigit, request))
    is_short = len(stems(request[:2000])) < _MIN_REQUEST_WORDS
    return bool(request and is_short and not is_question) or sentences.is_small_talk(request)


def _may_use_others_results(call: Step) -> bool:
    """It does not if it was only asked a short question."""
    request = request_of(call).strip()
    return len(sentences.SENTENCE.findall(request)) > 1 or not request.endswith("?")


def _is_success(result: Result) -> bool:
    return result.error is None and not is_echo(result)


def _unused_tools(turn: Turn, call: Step) -> list[str]:
    """The tools with which the turn could have found something out, if its last call answered."""
    offered = prompt_notes.tools_of(call)
    if not offered and turn.start_step:
        offered = tools.offered_to_agent(turn.start_step)
    if not offered and not ran_code(call):
        return []
    answer = answers.answer_of(call)
    last_results = [result for result in turn.results if result.asked_by is call]
    if answer.requests and not last_results and turn.end_step:
        # A framework may take the answer out of a request, without running any tool.
        request, returned = answer.requests[0], answers.output_text(turn.end_step)
        last_results = [Result(turn.end_step, *request, returned or None, None, call)]
    is_final = not answer.requests or (last_results and all(map(is_echo, last_results)))
    if not (is_final or _works_in_steps(turn)) or any(step.transfers_to for step in turn.steps):
        return []
    if any(answers.answer_of(each.step).has_hidden_sources for each in turn.calls if each.request):
        return []
    # The tool that passed on the answer finds nothing out.
    passing = {request.name for request in answer.requests} | {r.name for r in last_results}
    passing.add(tools.ANSWER_TOOL)
    names = [name for name in offered if name not in passing]
    return [*names, "code"] if any(map(is_code, turn.results)) else names


def _reply_needs_evidence(call: Step, answer: str, offered: list[str]) -> bool:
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
    if _is_greeting(request):
        return False
    if outside_facts.has_computed(call.turn) and not outside_facts.has_tried_outside(call.turn):
        return not outside_facts.computes_from_task(call.turn, request, offered)
    if any(each.claim.kind != "name" for each in unsourced_claims(call)):
        return not sentences.asks_to_invent(request)
    if not sentences.is_readable(answer):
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

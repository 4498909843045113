"""Detects `no_evidence`: an agent that had tools answered before any tool call had succeeded."""

from collections.abc import Iterator

from hoptrace_analysis.content import answers, prompt_notes, tools
from hoptrace_analysis.content.results import final_call, ran_code, turn_answer
from hoptrace_analysis.findings.answers.evidence import failure_in, is_echo, results_for
from hoptrace_analysis.findings.answers.unsourced_claim import unsourced_claims
from hoptrace_analysis.formatting.humanize import one_line
from hoptrace_analysis.model import Finding, FindingKind, Result, Role, Run, Severity, Step, Turn
from hoptrace_analysis.text import sentences
from hoptrace_analysis.text.words import stems

_MIN_REQUEST_WORDS = 3
_MAX_GIVEN_SHARE = 0.6  # Above this, the answer restates what the agent was given.
_MAX_TOOLS = 4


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
        if not offered or turn.agent in informed or call.start > first_ns or call in flagged:
            continue
        if (answer := turn_answer(turn)) and _needs_evidence(call, answer):
            more = ", …" if len(offered) > _MAX_TOOLS else ""
            summary = (
                f"{turn.agent} answered although no tool call had succeeded (it had "
                f"{', '.join(offered[:_MAX_TOOLS])}{more}): “{one_line(answer, 140)}”"
            )
            evidence = [result.step for result in turn.results]
            yield Finding(
                NO_EVIDENCE, call, call, summary, call.end, evidence=evidence, excerpt=answer
            )


def _is_success(result: Result) -> bool:
    failure = failure_in(result)
    if failure is not None:
        return failure.is_empty and not result.is_delegate
    # The last step of a code-writing agent returns its answer, which is no evidence for itself.
    is_answer = result.step.role is Role.OTHER and result.asked_by is final_call(result.step.turn)
    return not is_answer and not is_echo(result)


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
    start = call.turn.start_step
    request = (start and answers.input_text(start)) or sources.question
    if request and len(stems(request[:2000])) < _MIN_REQUEST_WORDS:
        return False
    if ran_code(call) or unsourced_claims(call):
        return True
    is_worked_out = sources.new_claims or "=" in answer
    if sentences.is_small_talk(request) or (is_worked_out and any(map(str.isdigit, request))):
        return False
    if sentences.asks_back(answer) or sentences.admits_failure(answer[:400], ""):
        return False
    said = " ".join(sentences.statements(answer))
    is_substantial = len(stems(said)) > len(stems(answer)) / 3 or any(map(str.isdigit, said))
    return is_substantial and sources.given_share <= _MAX_GIVEN_SHARE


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

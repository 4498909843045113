"""Detects `duplicate_work`: a call, or a piece of code, that was run again for nothing."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from hoptrace_analysis.content import answers, payloads, results
from hoptrace_analysis.findings.answers.evidence import calls_tools, is_code
from hoptrace_analysis.formatting.humanize import one_line
from hoptrace_analysis.model import (
    Call,
    Finding,
    FindingKind,
    Result,
    Role,
    Run,
    Severity,
    Step,
    Turn,
)
from hoptrace_analysis.text import outcomes
from hoptrace_analysis.text.variables import mask_ids

_AGE = re.compile(r"\d (?:second|minute)s? ago\.?$")


def detect_duplicate_work(run: Run) -> Iterator[Finding]:
    yield from _repeated_calls(run)
    for turn in run.turns:
        yield from _repeated_code(turn)


def _repeated_calls(run: Run) -> Iterator[Finding]:
    callees = [_callee(call) for call in run.calls]
    counts = Counter(callees)
    groups: dict[tuple[object, ...], list[Call]] = defaultdict(list)
    for call, callee in zip(run.calls, callees, strict=True):
        step = call.step
        if counts[callee] < 2 or step.error is not None or step.transfers_to:
            continue
        request = payloads.input_of(step)
        if request.identity is not None and not request.is_truncated:
            # A tool that gives a new result for the same arguments is being polled, which is not
            # waste.
            answer = None if call.request else _result_identity(step)
            instructions = str(payloads.system_instructions_of(step))
            # An emitter may record only part of a prompt, but the token count is of all of it.
            tokens = call.request.usage.input if call.request else None
            if call.request and not tokens and payloads.output_of(step).identity is None:
                continue  # A limit on attributes has dropped these, and so the prompt's end too.
            # Agents that have the same prompt but ask for different things had different tools.
            asked = answers.answer_of(step).requests[:1] if call.request else ()
            key = callee, request.identity, answer, instructions, tokens, *(r.name for r in asked)
            groups[key].append(call)
    outcomes_of = Counter(key[:2] for key in groups)
    for key, (first, *repeats) in groups.items():
        is_polled = first.request is None and outcomes_of[key[:2]] > 1
        if repeats and not is_polled and not _is_retry(first, repeats):
            step = repeats[0].step
            agents = " and ".join(dict.fromkeys(c.step.turn.agent for c in (first, *repeats)))
            name = step.label or step.span.name
            summary = f"{agents} made the same call {len(repeats) + 1} times: {name}"
            evidence = [call.step for call in (first, *repeats)]
            yield Finding(
                DUPLICATE_WORK,
                step,
                asked_by(step),
                summary,
                step.start,
                evidence=evidence,
                wasted_calls=repeats,
                signature=f"repeats a call to {'its model' if first.request else mask_ids(name)}",
            )


def _result_identity(tool: Step) -> str | None:
    """A browser may add to a page how long ago it was last opened, which is no news."""
    output = payloads.output_of(tool)
    text = output.text or ""
    if output.is_truncated or "\n" not in text:
        return output.identity
    if " ago" not in text:
        return text
    return "\n".join(line for line in text.split("\n") if not _AGE.search(line))


def _repeated_code(turn: Turn) -> Iterator[Finding]:
    """Code that was run again with the same output. If it calls tools, those are the repeats."""
    groups: dict[str, list[Result]] = defaultdict(list)
    for result in turn.results:
        if is_code(result) and result.text and not result.error and not calls_tools(result.step):
            groups[answers.source_in(result.request)].append(result)
    for code, (first, *repeats) in groups.items():
        if repeats and all(each.text == first.text for each in repeats):
            step, asking = repeats[0].step, {each.asked_by for each in repeats}
            yield Finding(
                DUPLICATE_WORK,
                step,
                repeats[0].asked_by or step,
                f"{turn.agent} ran the same code {len(repeats) + 1} times: {one_line(code, 100)}",
                step.start,
                evidence=[each.step for each in (first, *repeats)],
                excerpt=code,
                wasted_calls=[call for call in turn.calls if call.step in asking],
                signature="runs the same code again",
            )


def _is_retry(first: Call, repeats: list[Call]) -> bool:
    """Whether a tool reported a failure, and was tried just once more."""
    if first.request is not None or len(repeats) > 1:
        return False
    failure = outcomes.read_failure(payloads.output_of(first.step).text or "")
    return failure is not None and not failure.is_empty


def asked_by(step: Step) -> Step:
    """The model call that asked for a tool call, or else the step itself."""
    is_tool = step.role is Role.TOOL
    return (is_tool and results.request_behind(step.turn, step.start, step.label)) or step


def _callee(call: Call) -> object:
    return (
        call.step.label
        if call.request is None
        else (call.request.request_model or call.request.response_model,)
    )


DUPLICATE_WORK = FindingKind(
    name="duplicate_work",
    severity=Severity.WASTE,
    title="Duplicate work",
    advice="Cache the result, or pass it on to the agent that repeats the call.",
    detector=detect_duplicate_work,
)

"""What the detectors could check in a run, and what its spans left them blind to."""

from typing import NamedTuple

from hoptrace_analysis.content import answers, payloads, prompt_notes
from hoptrace_analysis.content.results import final_call
from hoptrace_analysis.formatting.humanize import plural
from hoptrace_analysis.model import Answer, Run, Step
from hoptrace_analysis.model.expired_format import is_expired
from hoptrace_analysis.model.span import ABRIDGED
from hoptrace_analysis.text import sentences

# No rule can see these, whatever was recorded.
BEYOND_RULES = "the models' reasoning, and whether what the tools returned is true"


class Coverage(NamedTuple):
    checked: list[str]
    not_checked: list[str]


def coverage_of(run: Run) -> Coverage:
    said = [answers.answer_of(call) for call in _model_calls(run)]
    requests = [call for call in _model_calls(run) if answers.answer_of(call).requests]
    with_schemas = [call for call in requests if any(prompt_notes.tools_of(call).values())]
    results = [result for turn in (*run.turns, run.unowned) for result in turn.results]
    counts = {
        "model answer": sum(answer != Answer() for answer in said),
        "tool result": sum(r.text is not None for r in results if not r.is_delegate),
        "handoff": sum(handoff.source is not None for handoff in run.handoffs),
    }
    checked = [f"{plural(len(run.steps), 'span')} for errors"]
    checked += (plural(count, noun) for noun, count in counts.items() if count)
    not_checked = missing_content(run)
    if unchecked := len(requests) - len(with_schemas):
        not_checked.append(f"the arguments in {plural(unchecked, 'tool request')} with no schema")
    if untraced := sum(
        not call.turn.results and call is not final_call(call.turn) for call in requests
    ):
        not_checked.append(f"whether {plural(untraced, 'tool request')} with no span succeeded")
    if crowded := sum(map(_has_unchecked_figures, _model_calls(run))):
        not_checked.append(
            f"the figures in {plural(crowded, 'answer')} whose prompt has images or many figures"
        )
    if foreign := sum(not sentences.is_readable(answer.text) for answer in said):
        not_checked.append(f"the wording of {plural(foreign, 'answer')} in another language")
    if run.findings_off:
        not_checked.append("what findings.toml turns off")
    return Coverage(checked, [*not_checked, BEYOND_RULES])


def missing_content(run: Run) -> list[str]:
    if any(is_expired(step.span) for step in run.steps):
        return ["content that has expired"]
    calls = _model_calls(run)
    prompts = [payloads.input_of(call) for call in calls]
    results = (result for turn in (*run.turns, run.unowned) for result in turn.results)
    counts = {
        ("model answer", "not recorded"): sum(answers.answer_of(c) == Answer() for c in calls),
        ("prompt", "not recorded"): sum(not _has_prompt(call) for call in calls),
        ("prompt", "recorded only in part"): sum(prompt.is_truncated for prompt in prompts),
        ("tool result", "not recorded"): sum(
            r.text is None and r.error is None and not r.is_delegate for r in results
        ),
    }
    return [
        f"{plural(count, noun)} that {'was' if count == 1 else 'were'} {gap}"
        for (noun, gap), count in counts.items()
        if count
    ]


def _model_calls(run: Run) -> list[Step]:
    """Those that could have answered."""
    return [
        call.step
        for call in run.calls
        if call.request and call.step.error is None and not answers.is_embedding(call.step)
    ]


def _has_unchecked_figures(call: Step) -> bool:
    is_recorded = _has_prompt(call) and not payloads.input_of(call).is_truncated
    if not is_recorded or not prompt_notes.may_have_new_claims(call):
        return False
    sources = prompt_notes.sources_of(call)
    return bool(sources.new_claims) and (sources.has_more_figures or not sources.is_whole)


def _has_prompt(call: Step) -> bool:
    prompt = payloads.input_of(call)
    return prompt.text is not None or (ABRIDGED in call.span.attributes and bool(prompt.digest))

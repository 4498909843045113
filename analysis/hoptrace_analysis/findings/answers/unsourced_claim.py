"""Detects `unsourced_claim`: a figure, id, URL or citation that a model had not been given."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from hoptrace_analysis.content import answers, prompt_notes
from hoptrace_analysis.content.results import turn_answer
from hoptrace_analysis.findings.answers import derived
from hoptrace_analysis.findings.answers.evidence import request_of
from hoptrace_analysis.formatting.humanize import one_line
from hoptrace_analysis.model import Finding, FindingKind, Run, Severity, Step, Turn
from hoptrace_analysis.text import claims, locales, sentences
from hoptrace_analysis.text.number_words import with_digits
from hoptrace_analysis.text.passages import sentence_at
from hoptrace_analysis.text.values import Value, source_values

_MAX_CLAIMS = 60
_MAX_NAMED = 3
_FEW_NAMES = 2
_MAX_TURNS = 20
_MAX_SOURCE_CHARS = 100_000
_REFERENCES = ("id", "url", "citation")


class Unsourced(NamedTuple):
    claim: Value
    nearest: Value | None


def detect_unsourced_claims(run: Run) -> Iterator[Finding]:
    flagged = {finding.cause for finding in run.findings if finding.kind.is_wrong_answer}
    turns = (*run.turns, run.unowned)
    first_result_ns = min((t.results[0].step.end for t in turns if t.results), default=run.end)
    for turn in turns:
        for call in (each.step for each in turn.calls if each.request and each.step not in flagged):
            if not (found := unsourced_claims(call)):
                continue
            found, request = _not_elsewhere(found, run, call), request_of(call)
            # With nothing to go on, a model is meant to use what it knows.
            has_results = turn.results or prompt_notes.sources_of(call).results
            if call.start < first_result_ns and not (
                has_results or sentences.gives_context(request)
            ):
                found = [each for each in found if each.nearest or each.claim.kind in _REFERENCES]
            if found and not sentences.asks_to_invent(request):
                yield _finding(call, found)


def unsourced_claims(call: Step, allow_arithmetic: bool = True) -> list[Unsourced]:
    """The specifics that this call was the first to state, and that its turn passed on."""
    answer = answers.answer_of(call)
    if answer.has_hidden_sources or not prompt_notes.may_have_new_claims(call):
        return []
    note, prose = prompt_notes.sources_of(call), prompt_notes.prose_of(answer)
    if not note.is_whole or (note.has_more_figures and not call.turn.results):
        return []
    new = _asserted(note.new_claims, prose, call) if note.new_claims else []
    sources = source_values(note.figures) if new else []
    if not (new := [claim for claim in new if not derived.is_restated(claim, sources)]):
        return []
    given = _given(call.turn, call.start)
    if note.has_more_figures and len(given) == _MAX_SOURCE_CHARS:  # Some figures are out of sight.
        new = [claim for claim in new if claim.kind not in ("number", "date")]
    sources += source_values(with_digits(given)) if new else []

    def is_accounted_for(claim: Value) -> bool:
        is_new_subject = claim.text in note.on_new_subjects
        return derived.is_restated(claim, sources) or (
            derived.may_be_from_calendar(claim, sources, is_new_subject, call.start)
            and not derived.is_slip(claim, sources)
        )

    new = [claim for claim in claims.not_quoted_in(new, given) if not is_accounted_for(claim)]
    if allow_arithmetic and any(claim.amounts for claim in new):
        new = derived.not_computed(new, prose, sources, note.on_new_subjects)
    found = [Unsourced(claim, derived.nearest(claim, sources)) for claim in new]
    return [each for each in found if not (answer.requests and _is_parameter(each))]


def _asserted(texts: tuple[str, ...], prose: str, call: Step) -> list[Value]:
    """Of these claims in the prose, those that the turn passed on as facts of the case."""
    passed_on = _passed_on(call).replace(",", "")
    wholes = {text: rf"(?<!\d){re.escape(text.replace(',', ''))}(?!\.?\d)" for text in texts}
    stated = (*claims.find_claims(prose), *claims.find_minor_claims(prose))
    found = [
        claim
        for claim in [each for each in stated if each.text in wholes][:_MAX_CLAIMS]
        if re.search(wholes[claim.text], passed_on) and not _is_aside(claim, prose)
    ]
    # Many new names are background knowledge, as in a guide to a city.
    is_background = sum(claim.kind == "name" for claim in found) > _FEW_NAMES
    return [
        c for c in found if c.kind != "name" or not (is_background or locales.is_well_known(c.key))
    ]


def _is_aside(claim: Value, prose: str) -> bool:
    """Whether it is in a question, in advice or in general knowledge."""
    sentence = sentence_at(prose, claim.end - 1)
    is_general = claim.kind not in _REFERENCES and sentences.is_general(sentence)
    return is_general or sentence.endswith("?")


def _is_parameter(found: Unsourced) -> bool:
    """Whether a model may choose it in a request, like a period, a port or a number of rows."""
    claim = found.claim
    is_setting = claim.kind == "number" and claim.unit != "money" and not found.nearest
    return is_setting or claim.kind == "date"


def _not_elsewhere(found: list[Unsourced], run: Run, call: Step) -> list[Unsourced]:
    """An emitter may record less of a prompt than was sent, so look in the latest turns too."""
    count = bisect_right(run.turns, call.start, key=lambda turn: turn.start)
    turns = run.turns[max(count - _MAX_TURNS, 0) : count]
    texts = [_given(turn, call.start) for turn in turns]
    if call.turn is run.unowned:  # It may only reword an agent's answer.
        texts += (turn_answer(turn) or "" for turn in turns if turn.end <= call.start)
    text = "\n".join(texts)
    absent = claims.not_quoted_in([each.claim for each in found], text)
    sources = source_values(text[-_MAX_SOURCE_CHARS:]) if absent else []

    def follows(claim: Value) -> bool:
        is_computed = claim.significant_digits > 2 and derived.is_surely_computed(claim, sources)
        return is_computed or derived.is_restated(claim, sources)

    return [e for e in found if e.nearest or (e.claim in absent and not follows(e.claim))]


def _passed_on(call: Step) -> str:
    turn = call.turn
    tasks = (result.request for result in turn.results if result.is_delegate)
    own = answers.answer_of(call).text if turn.start_step is None else turn_answer(turn)
    return answers.without_code("\n".join(answers.plain(text) for text in (own or "", *tasks)))


def _given(turn: Turn, by_ns: int) -> str:
    """The turn's input and results. They say more than the note, such as a figure's unit."""
    texts = [turn.start_step and answers.input_text(turn.start_step)]
    texts += (result.text for result in turn.results if result.step.end <= by_ns)
    return "\n".join(answers.plain(text) for text in texts if text)[-_MAX_SOURCE_CHARS:]


def _finding(call: Step, found: list[Unsourced]) -> Finding:
    named = [
        f"“{claim.sign_text}{one_line(claim.text, 80)}”"
        + (f" (it had “{near.sign_text}{near.text}”)" if near else "")
        for claim, near in found[:_MAX_NAMED]
    ]
    more = f" and {len(found) - _MAX_NAMED} more" if len(found) > _MAX_NAMED else ""
    summary = f"{call.turn.subject} stated {', '.join(named)}{more}, with no source in its prompt"
    prose = prompt_notes.prose_of(answers.answer_of(call))
    quoted = dict.fromkeys(
        sentence_at(prose, claim.start, claim.end) for claim, _ in found[:_MAX_NAMED]
    )
    return Finding(
        UNSOURCED_CLAIM,
        call,
        call,
        summary,
        call.end,
        excerpt="\n".join(quoted),
        signature="stated a value that has no source in its prompt",
    )


UNSOURCED_CLAIM = FindingKind(
    name="unsourced_claim",
    severity=Severity.MEDIUM,
    title="Unsourced claim",
    advice="Check the value against its source. Tell the agent to state only what its tools "
    "returned, and do arithmetic in code.",
    detector=detect_unsourced_claims,
    wastes_calls=False,
    is_wrong_answer=True,
)

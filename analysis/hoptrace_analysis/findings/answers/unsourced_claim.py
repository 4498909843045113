"""Detects `unsourced_claim`: a figure, id, URL or citation that a model had not been given."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from hoptrace_analysis.content import answers, prompt_notes
from hoptrace_analysis.content.results import turn_answer
from hoptrace_analysis.findings.answers.evidence import request_of
from hoptrace_analysis.formatting.humanize import one_line
from hoptrace_analysis.model import Finding, FindingKind, Run, Severity, Step, Turn
from hoptrace_analysis.text import claims, matching, sentences
from hoptrace_analysis.text.number_words import with_digits
from hoptrace_analysis.text.passages import sentence_at
from hoptrace_analysis.text.values import Value, source_values

_MAX_CLAIMS = 60
_MAX_NAMED = 3
_FEW_OPERANDS = 3
_MAX_TURNS = 20
_MAX_SOURCE_CHARS = 100_000
# A source may count in cents or thousands, and say so only in a heading.
_SCALES = (0.01, 1e3, 1e6, 1e9, 1e-3)
_NEAR = 0.75
_REFERENCES = ("id", "url", "citation")
_DIGITS = re.compile(r"\d+")
_DAY_AND_MONTH = re.compile(r"[0-3]?\d\.(?:0\d|1[0-2])")
_EPOCH = re.compile(r"[12]\d{9}(?:\d{3})?")
_DURATIONS = ("second", "minute", "hour", "day", "week", "month", "year")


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
            request = request_of(call)
            # An emitter may record less of a prompt than was sent.
            elsewhere = "\n".join(_given(other, call.start) for other in _latest(run, call))
            absent = claims.not_quoted_in([each.claim for each in found], elsewhere)
            found = [each for each in found if each.claim in absent or each.nearest]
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
    passed_on = _passed_on(call).replace(",", "") if note.new_claims else ""
    wanted = {text for text in note.new_claims if text.replace(",", "") in passed_on}
    stated = claims.find_claims(prose) if wanted else ()
    new = [c for c in stated if c.text in wanted and not _is_offered(c, prose)][:_MAX_CLAIMS]
    sources = source_values(note.figures) if new else []
    if not (new := [claim for claim in new if not _is_restated(claim, sources)]):
        return []
    given = _given(call.turn, call.start)
    if note.has_more_figures and len(given) == _MAX_SOURCE_CHARS:  # Some figures are out of sight.
        new = [claim for claim in new if claim.kind not in ("number", "date")]
    sources += source_values(with_digits(given)) if new else []
    new = [claim for claim in claims.not_quoted_in(new, given) if not _is_restated(claim, sources)]
    if answer.requests:  # A model may choose the dates that it asks about.
        new = [claim for claim in new if claim.kind != "date"]
    new = [c for c in new if not _may_be_worked_out(c, sources) or _is_slip(c, sources)]
    found = [Unsourced(claim, _nearest(claim, sources)) for claim in new]
    if allow_arithmetic and any(claim.amounts for claim in new):
        return _without_results(found, prose, sources)
    return found


def _nearest(claim: Value, sources: list[Value]) -> Value | None:
    near = matching.nearest(claim, sources)
    return near[0] if near and near[1] >= _NEAR else None


def _without_results(found: list[Unsourced], prose: str, sources: list[Value]) -> list[Unsourced]:
    """Leave out the figures that arithmetic explains, or that a longer calculation may."""
    new = [each.claim for each in found]
    unexplained = _without_computed(
        new, source_values(with_digits(answers.without_code(prose))), sources
    )
    has_many_operands = len({source.key for source in sources if source.amounts}) > _FEW_OPERANDS

    def is_reported(claim: Value, near: Value | None) -> bool:
        if _is_slip(claim, sources):
            return True
        is_calculating = len(unexplained) < len(new) or (
            has_many_operands and sentences.is_calculation(sentence_at(prose, claim.start))
        )
        return claim in unexplained and not (claim.amounts and is_calculating and near is None)

    return [each for each in found if is_reported(*each)]


def _is_offered(claim: Value, prose: str) -> bool:
    """Whether it is in a question, as an example or a suggestion."""
    return sentence_at(prose, claim.end - 1).endswith("?")


def _latest(run: Run, call: Step) -> list[Turn]:
    count = bisect_right(run.turns, call.start, key=lambda turn: turn.start)
    return run.turns[max(count - _MAX_TURNS, 0) : count]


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


def _is_restated(claim: Value, sources: list[Value]) -> bool:
    scales = _SCALES if claim.significant_digits > 1 else ()
    for source in sources:
        is_bare = source.unit is None and all(step <= 1 for _, step in source.amounts)
        if matching.restates(claim, source, scales if is_bare else ()):
            return True
    # "VX418" may have been written "VX 418".
    return claim.kind == "id" and set(_DIGITS.findall(claim.text)) <= {s.key for s in sources}


def _is_slip(claim: Value, sources: list[Value]) -> bool:
    takes_a_tenth = any(source.unit == "percent" and source.key == "10" for source in sources)
    return not takes_a_tenth and any(matching.is_slip(claim, source) for source in sources)


def _may_be_worked_out(claim: Value, sources: list[Value]) -> bool:
    """Whether it may come from a calendar or a clock, whose arithmetic is not followed."""
    if claim.kind == "time" or claim.is_year:
        return True
    if claim.kind == "date":
        days = {str(day) for _, _, day in claim.moments}
        return any(
            s.kind == "date" or s.is_year or s.key.lstrip("0") in days or _EPOCH.fullmatch(s.text)
            for s in sources
        )
    if claim.unit in _DURATIONS:
        has_other_unit = any(s.unit in _DURATIONS and s.unit != claim.unit for s in sources)
        return has_other_unit or sum(bool(source.moments) for source in sources) > 1
    return bool(_DAY_AND_MONTH.fullmatch(claim.text)) and any(s.kind == "date" for s in sources)


def _without_computed(new: list[Value], stated: list[Value], sources: list[Value]) -> list[Value]:
    """One result may be an operand of the next, so this repeats until no more are explained."""
    from hoptrace_analysis.text import arithmetic

    while True:
        doubted = {claim.key for claim in new}
        operands = [*sources, *(value for value in stated if value.key not in doubted)]
        rest = [claim for claim in new if not arithmetic.explain(claim, operands)]
        if len(rest) in (0, len(new)):
            return rest
        new = rest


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

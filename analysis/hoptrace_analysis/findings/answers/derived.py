"""Whether a new value may have been restated or worked out from those that a model was given."""

import re
import time
from collections.abc import Container

from hoptrace_analysis.content import answers
from hoptrace_analysis.text import matching, sentences
from hoptrace_analysis.text.number_words import with_digits
from hoptrace_analysis.text.passages import sentence_at
from hoptrace_analysis.text.values import Value, source_values

_DURATIONS = ("second", "minute", "hour", "day", "week", "month", "year")
_FEW_OPERANDS = 3
_NEAR = 0.75
# A source may count in cents, thousands or millionths, and say so only in a heading.
_SCALES = (0.01, 1e3, 1e6, 1e9, 1e-3, 1e-6)
_DIGITS = re.compile(r"\d+")
_DAY_AND_MONTH = re.compile(r"[0-3]?\d\.(?:0\d|1[0-2])")
_EPOCH = re.compile(r"[12]\d{9}(?:\d{3})?")


def is_restated(claim: Value, sources: list[Value]) -> bool:
    scales = _SCALES if claim.significant_digits > 1 else ()
    for source in sources:
        is_bare = source.unit is None and all(step <= 1 for _, step in source.amounts)
        as_percentage = (100,) if source.text.startswith("0") else ()
        if matching.restates(claim, source, (*scales, *as_percentage) if is_bare else ()):
            return True
    # `du -h` prints 820 MB as 820M.
    if "byte" in (claim.unit or "") and claim.text.replace(" ", "")[:-1] in {
        s.text for s in sources
    }:
        return True
    # "VX418" may have been written "VX 418", and the 020 of a phone number as +44 20.
    digits = {group.lstrip("0") for group in _DIGITS.findall(claim.text)}
    return claim.kind == "id" and digits <= {source.key.lstrip("0") for source in sources}


def is_slip(claim: Value, sources: list[Value]) -> bool:
    takes_a_tenth = any(source.unit == "percent" and source.key == "10" for source in sources)
    return not takes_a_tenth and any(matching.is_slip(claim, source) for source in sources)


def nearest(claim: Value, sources: list[Value]) -> Value | None:
    near = matching.nearest(claim, sources)
    return near[0] if near and near[1] >= _NEAR else None


def may_be_from_calendar(
    claim: Value, sources: list[Value], is_new_subject: bool, now_ns: int
) -> bool:
    """Whether it may come from a calendar or a clock, whose arithmetic is not followed."""
    has_epoch = any(_EPOCH.fullmatch(source.text) for source in sources)
    has_date = has_epoch or any(source.kind == "date" or source.is_year for source in sources)
    if claim.kind == "time":
        parts = {str(part) for moment in claim.moments for part in moment}
        has_parts = any(source.moments or source.key in parts for source in sources)
        return not is_new_subject or has_epoch or has_parts
    if claim.is_year:
        is_recent = abs(int(claim.text) - time.gmtime(now_ns // 10**9).tm_year) <= 1
        return is_recent or claim.is_approximate or (has_date and not is_new_subject)
    if claim.kind == "date":
        days = {str(day) for _, _, day in claim.moments}
        return has_date or any(source.key.lstrip("0") in days for source in sources)
    if claim.unit in _DURATIONS:
        has_other_unit = any(s.unit in _DURATIONS and s.unit != claim.unit for s in sources)
        return has_other_unit or sum(bool(source.moments) for source in sources) > 1
    return bool(_DAY_AND_MONTH.fullmatch(claim.text)) and any(s.kind == "date" for s in sources)


def is_surely_computed(claim: Value, operands: list[Value]) -> bool:
    """Whether a formula gives it that is unlikely to fit by chance."""
    from hoptrace_analysis.text import arithmetic

    return arithmetic.explain(claim, operands, is_strict=True) is not None


def not_computed(
    new: list[Value], prose: str, sources: list[Value], on_new_subjects: Container[str]
) -> list[Value]:
    """Leave out the figures that arithmetic explains, or that a longer calculation may."""
    from hoptrace_analysis.text import arithmetic

    stated = source_values(with_digits(answers.without_code(prose)))
    unexplained = _unexplained(new, stated, sources)
    doubted = {claim.key for claim in unexplained}
    has_many_operands = len({source.key for source in sources if source.amounts}) > _FEW_OPERANDS

    def is_computed(claim: Value) -> bool:
        others = [value for value in stated if value.key not in doubted | {claim.key}]
        if is_slip(claim, sources):
            return is_surely_computed(claim, others)
        if claim.is_approximate and has_many_operands:
            return True
        says_so = sentences.is_calculation(sentence_at(prose, claim.start))
        if arithmetic.explain(claim, others):
            return True
        if claim.text in on_new_subjects and not says_so:
            # Some formula fits almost any short figure, so one on a new subject needs a good one.
            return claim not in unexplained and (
                claim.unit == "percent"
                or is_surely_computed(claim, [*sources, *others])
                or (claim.unit is None and arithmetic.is_sum_or_difference(claim, sources))
            )
        is_calculating = len(unexplained) < len(new) or (has_many_operands and says_so)
        return claim not in unexplained or (is_calculating and not nearest(claim, sources))

    return [claim for claim in new if not (claim.amounts and is_computed(claim))]


def _unexplained(new: list[Value], stated: list[Value], sources: list[Value]) -> list[Value]:
    """One result may be an operand of the next, so this repeats until no more are explained."""
    from hoptrace_analysis.text import arithmetic

    while True:
        doubted = {claim.key for claim in new}
        operands = [*sources, *(value for value in stated if value.key not in doubted)]
        rest = [claim for claim in new if not arithmetic.explain(claim, operands)]
        if len(rest) in (0, len(new)):
            return rest
        new = rest

"""Whether one value restates another, and which value is nearest if none does."""

import math
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from typing import Any

from hoptrace_analysis.text import dates
from hoptrace_analysis.text.values import Value

EXACT, ROUNDED, CONVERTED, ROUGH = 1.0, 0.9, 0.8, 0.6
# How far a round figure may be from its source, with and without a word such as "about".
_HEDGED_ERROR, _PLAIN_ERROR = 0.12, 0.025
_NOT_MEASURES = (None, "money", "cent", "percent", "ordinal", "label")
_LONG_DIGITS = 6
_MIN_LIKENESS = 0.6


def restates(claim: Value, source: Value, factors: Iterable[float] = ()) -> float:
    """How closely the claim restates the source, from 0 to `EXACT`.

    `factors` are scales that the source's text mentions, as a table "in thousands" does.
    """
    if claim.moments or source.moments:
        if claim.kind == source.kind:
            pairs = ((mine, theirs) for mine in claim.moments for theirs in source.moments)
            return EXACT * any(dates.agree(*pair) for pair in pairs)
        if claim.kind == "time":  # A timetable may write 0740, or only the hour.
            written = (f"{hour:02}{minute:02}" for hour, minute in claim.moments)
            return ROUNDED * any(source.text in (each, each.removesuffix("00")) for each in written)
        is_named = len(claim.key) == 4 or claim.unit == "ordinal"
        return (ROUNDED if is_named else ROUGH) * _is_part_of_moment(claim, source)
    if claim.kind != "number" or source.kind != "number":
        is_long = len(claim.key) >= _LONG_DIGITS or claim.kind == "url"
        return EXACT if claim.key == source.key else ROUNDED * (is_long and claim.key in source.key)
    if claim.sign * source.sign < 0 or _has_other_currency(claim, source):
        return 0.0
    if len(claim.text) == 4 and len(source.key) >= _LONG_DIGITS and source.key.endswith(claim.text):
        return ROUGH  # As in "the card ending in 6031".
    return max(
        (
            min(quality, closeness(claim, amount))
            for amount, quality in _in_unit_of(claim, source, factors)
        ),
        default=0.0,
    )


def closeness(claim: Value, amount: float) -> float:
    """Whether the claim is this amount, or a fair rounding of it."""
    best = 0.0
    for stated, step in claim.amounts:
        error = abs(stated - amount)
        if error <= 1e-9 * stated:
            return EXACT
        if error <= step * 0.501 and error <= _HEDGED_ERROR * amount:
            best = ROUNDED
        elif stated and error <= amount * (_HEDGED_ERROR if claim.is_approximate else _PLAIN_ERROR):
            last_digit = 10 ** (math.floor(math.log10(stated)) - claim.significant_digits + 1)
            if error <= last_digit * (1 if claim.is_approximate else 0.5):
                best = max(best, ROUGH)
    return best


def is_slip(claim: Value, source: Value) -> bool:
    """Whether the claim is the source with one of the mistakes that are made in copying it."""
    if claim.kind != source.kind:
        return False
    if claim.kind == "date":
        (_, month, day), theirs = claim.moments[0], source.moments[0]
        return month != day and (day, month) == theirs[1:]
    if claim.kind == "time":
        (hour, minute), theirs = claim.moments[0], source.moments[0]
        is_other_half = minute == theirs[1] and abs((hour or 0) - (theirs[0] or 0)) == 12
        return is_other_half and claim.key.endswith(("am", "pm"))
    if not claim.amounts or not source.amounts or claim.significant_digits < 2:
        return False
    if claim.is_year:
        return source.is_year and sorted(claim.key) == sorted(source.key)
    if claim.key.strip("0") != source.key.strip("0"):
        return False
    (mine, step), (amount, their_step) = claim.amounts[0], source.amounts[0]
    if mine == amount:
        units = claim.unit, source.unit
        is_relabelled = claim.unit != source.unit and all(map(is_measure, units))
        is_relabelled = is_relabelled and _conversion(*units) is not None
        return is_relabelled or claim.sign * source.sign < 0 or _has_other_currency(claim, source)
    # A zero too many or too few, or billions for millions.
    is_tenfold = max(mine, amount) == 10 * min(mine, amount) > 10_000
    return (is_tenfold or min(step, their_step) > 1) and source.unit in (claim.unit, None)


def _has_other_currency(claim: Value, source: Value) -> bool:
    return None not in (claim.currency, source.currency) and claim.currency != source.currency


def nearest(claim: Value, sources: Iterable[Value]) -> tuple[Value, float] | None:
    """The value that the claim is most likely a corruption of, and their likeness from 0 to 1."""
    scored = ((source, _likeness(claim, source)) for source in sources)
    best = max(scored, key=lambda pair: pair[1], default=None)
    return best if best and best[1] >= _MIN_LIKENESS else None


def _likeness(claim: Value, source: Value) -> float:
    from rapidfuzz.distance import DamerauLevenshtein

    if claim.kind != source.kind:
        return 0.0
    if is_slip(claim, source):
        return 0.96
    if claim.moments:
        pairs = zip(claim.moments[0], source.moments[0], strict=True)
        return 0.6 + 0.1 * sum(mine == theirs for mine, theirs in pairs)
    likeness = DamerauLevenshtein.normalized_similarity(claim.key, source.key)
    if claim.amounts and source.amounts:
        (mine, step), (theirs, _) = claim.amounts[0], source.amounts[0]
        digits = f"{mine / step:.0f}", f"{theirs / step:.0f}"
        likeness = DamerauLevenshtein.normalized_similarity(*digits)
        if sorted(digits[0]) == sorted(digits[1]):
            likeness = max(likeness, 0.85)
        if claim.key.strip("0") == source.key.strip("0") and claim.significant_digits > 1:
            likeness = 0.95
        is_like_unit = claim.unit is not None and claim.unit == source.unit
        if is_like_unit and max(mine, theirs):
            likeness = max(likeness, 0.5 + 0.22 * min(mine, theirs) / max(mine, theirs))
    return likeness


def _is_part_of_moment(claim: Value, source: Value) -> bool:
    """Whether a number is a date's year or its day, as in "the 14th"."""
    if source.kind != "date" or not claim.key.isdecimal() or len(claim.key) > 4:
        return False
    is_bare = claim.unit in (None, "ordinal") and claim.text.startswith(claim.key)
    return is_bare and any(int(claim.key) in (year, day) for year, _, day in source.moments)


def _in_unit_of(
    claim: Value, source: Value, factors: Iterable[float]
) -> Iterator[tuple[float, float]]:
    """The source's amounts as the claim would state them, each with its best possible match."""
    units = claim.unit, source.unit
    for amount, _ in source.amounts:
        if claim.unit != source.unit and not any(unit in _NOT_MEASURES for unit in units):
            if (converted := convert(amount, str(source.unit), str(claim.unit))) is not None:
                yield converted, CONVERTED
            elif _has_short_unit(claim) or _has_short_unit(source):  # "360G" may be misread.
                yield amount, ROUGH
        elif source.unit == "label" and is_measure(claim.unit):  # As in PT45M.
            yield amount, ROUGH
        elif units in (("money", "cent"), (None, "cent")):
            yield amount / 100, CONVERTED
            if claim.unit is None:
                yield amount, EXACT
        elif claim.unit == "cent" and source.unit in ("money", None):
            yield from ((amount * 100, CONVERTED), (amount, ROUGH))
        elif claim.unit == source.unit or None in units:
            yield amount, EXACT
            if units == ("percent", None) and amount <= 1:
                yield amount * 100, CONVERTED
            yield from ((amount * factor, CONVERTED) for factor in factors)
            if source.unit is None and claim.unit != "money" and claim.significant_digits > 2:
                # A table may count in bytes or grams, and name that only in its heading.
                yield from ((amount / factor, ROUGH) for factor in (1e3, 1e6, 1e9))
        elif source.field:  # The unit in a field's name may be that of a rate, as in `fee_month`.
            yield amount, CONVERTED


def is_measure(unit: str | None) -> bool:
    return unit not in _NOT_MEASURES


def _has_short_unit(value: Value) -> bool:
    return sum(map(str.isalpha, value.text)) <= 1


def convert(amount: float, unit: str, to_unit: str) -> float | None:
    line = _conversion(unit, to_unit)
    return line and abs(amount * line[0] + line[1])


@lru_cache(maxsize=4096)
def _conversion(unit: str, to_unit: str) -> tuple[float, float] | None:
    """The factor and the offset, or None if the units measure different things."""
    registry = _registry()
    source, target = registry.parse_units(unit), registry.parse_units(to_unit)
    if not source.is_compatible_with(target):
        return None
    zero, one = (registry.Quantity(amount, source).m_as(target) for amount in (0, 1))
    return one - zero, zero


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()

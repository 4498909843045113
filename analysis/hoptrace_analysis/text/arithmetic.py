"""Looks for the simple arithmetic by which a figure follows from other figures."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from hoptrace_analysis.text.matching import convert, is_measure
from hoptrace_analysis.text.values import Value

Amounts = NDArray[np.float64]
_MAX_OPERANDS = 150
_MAX_FOR_THREE = 30
# Counts that a text often leaves unsaid, such as two nights or the months of a year.
_COUNTS = (2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 24, 30, 52, 60, 100, 365, 1000)
# Among many figures, some formula gives any short figure. One that likely is no explanation.
_MAX_CHANCE, _STRICT_CHANCE = 0.4, 0.15
_NEARBY = 0.2


def explain(claim: Value, sources: Sequence[Value], is_strict: bool = False) -> str | None:
    """A formula over the sources that gives the claim. The later sources are tried first.

    If `is_strict`, even a simple formula must be unlikely to fit by chance.
    """
    numbers = [v for v in sources if v.amounts and v.unit != "label" and v.amounts != claim.amounts]
    if is_strict:  # Almost any two bare numbers give a figure of two digits somehow.
        numbers = [v for v in numbers if not v.is_year and (v.unit or len(claim.key) > 2)]
    numbers += _in_unit_of(claim, numbers)
    by_amount = {a: value for value in numbers for a, _ in value.amounts[:2] if 0 < a < 1e18}
    operands = list(by_amount.items())[::-1][:_MAX_OPERANDS]
    if not operands or claim.unit == "label" or (is_strict and len(claim.key) < 2):
        return None
    for amount, step in claim.amounts:
        tolerance = _tolerance(claim, amount, step)
        if formula := _total(amount, tolerance, numbers):
            return formula
        for template, results, is_simple in _formulas(claim, operands):
            errors = np.abs(np.abs(results) - amount)
            nearby = np.count_nonzero(errors < _NEARBY * amount)
            chance = nearby * tolerance / (_NEARBY * amount or 1)
            is_telling = chance < _STRICT_CHANCE if is_strict else is_simple or chance < _MAX_CHANCE
            if is_telling and np.any(errors <= tolerance):
                indexes = np.unravel_index(np.nanargmin(errors), results.shape)
                if is_strict and len(indexes) > 2 and len(set(indexes)) < 3:
                    continue
                names = [value.text for _, value in operands]
                return template.format(
                    *(names[i] if i < len(names) else "" for i in indexes),
                    count=_COUNTS[min(int(indexes[-1]), len(_COUNTS) - 1)],
                )
    return None


def is_sum_or_difference(claim: Value, sources: Sequence[Value]) -> bool:
    """Whether it is exactly that, of two figures."""
    amounts = {amount for value in sources[-_MAX_OPERANDS:] for amount, _ in value.amounts[:1]}
    wanted = claim.amounts[0][0]
    return any({abs(wanted - each), wanted + each} & (amounts - {each}) for each in amounts - {0})


def _in_unit_of(claim: Value, numbers: list[Value]) -> list[Value]:
    """The numbers that measure the same thing in another unit, converted."""
    others = (v for v in numbers if is_measure(v.unit) and v.unit != claim.unit)
    return [
        replace(value, amounts=((amount, 1.0),), unit=claim.unit)
        for value in (others if is_measure(claim.unit) else ())
        if (amount := convert(value.amounts[0][0], str(value.unit), str(claim.unit)))
    ]


def _tolerance(claim: Value, amount: float, step: float) -> float:
    if claim.is_approximate and step >= 1:
        zeros = len(claim.key) - len(claim.key.rstrip("0"))
        return min(step * 10.0**zeros, 0.06 * amount)
    return min(step * 0.51, 0.03 * amount)


def _formulas(
    claim: Value, operands: list[tuple[float, Value]]
) -> Iterator[tuple[str, Amounts, bool]]:
    """Each formula, its results for every choice of operands, and whether it is a simple one."""
    amounts = np.array([amount for amount, _ in operands])
    units = [value.unit for _, value in operands]

    def only(*allowed: str | None) -> Amounts:
        return np.where([unit in allowed for unit in units], amounts, np.nan)

    is_money = claim.unit == "money"
    like = only(claim.unit, None) if claim.unit else amounts
    if claim.unit == "percent" and "percent" in units:
        like = only("percent")
    if is_money:
        like = np.where([unit == "cent" for unit in units], amounts / 100, like)
    rate = np.where(
        [u == "percent" or (u is None and a <= 100) for a, u in zip(amounts, units, strict=True)],
        amounts / 100,
        np.nan,
    )
    a, b, any_a, any_b = like[:, None], like[None, :], amounts[:, None], amounts[None, :]
    yield "{0} + {1}", a + b, True
    yield "{0} − {1}", np.where(a > b, a - b, np.nan), True
    if claim.unit == "percent":
        yield "{0} ÷ {1}", 100 * any_a / any_b, True
        yield "the change from {1} to {0}", 100 * (any_a - any_b) / any_b, True
        yield "100% − {0}", 100 - like, True
        yield "{0} as a percentage", 100 * amounts, True
        return
    yield "{0} × {1}", (a if is_money else any_a) * any_b, True
    yield "{0} ÷ {1}", (a if is_money else any_a) / any_b, True
    yield "{1} per cent of {0}", a * rate[None, :], True
    yield "{0} plus {1} per cent", a * (1 + rate[None, :]), True
    yield "{0} less {1} per cent", a * (1 - rate[None, :]), True
    yield "{0} before {1} per cent was added", a / (1 + rate[None, :]), False
    yield "the mean of {0} and {1}", np.where(a > b, (a + b) / 2, np.nan), False
    counts = np.array(_COUNTS, dtype=float)[None, :]
    yield "{0} × {count}", a * counts, False
    yield "{0} ÷ {count}", a / counts, False
    few, any_few = like[:_MAX_FOR_THREE], amounts[:_MAX_FOR_THREE]
    x, y, z = few[:, None, None], few[None, :, None], few[None, None, :]
    any_y, any_z = any_few[None, :, None], any_few[None, None, :]
    yield "{0} + {1} + {2}", x + y + z, False
    yield "{0} + {1} − {2}", x + y - z, False
    yield "{0} − {1} − {2}", x - y - z, False
    yield "{0} × {1} + {2}", x * any_y + z, False
    yield "{0} × {1} − {2}", x * any_y - z, False
    yield "({0} + {1}) × {2}", (x + y) * any_z, False
    yield "({0} − {1}) × {2}", (x - y) * any_z, False
    yield "{0} × {1} × {2}", x * any_y * any_z, False
    yield "{0} × {1} ÷ {2}", x * any_y / any_z, False


def _total(amount: float, tolerance: float, numbers: list[Value]) -> str | None:
    """The sum or the mean of a column, or of figures in one unit that follow each other."""
    columns: dict[object, list[Value]] = defaultdict(list)
    for value in numbers[-4 * _MAX_OPERANDS :]:
        columns[value.unit, value.amounts[0][1] < 1].append(value)
        columns["all"].append(value)
        if value.field:
            columns[value.field].append(value)
    for column in columns.values():
        amounts = [value.amounts[0][0] / (100 if value.unit == "cent" else 1) for value in column]
        if len(column) > 2 and abs(sum(amounts) / len(column) - amount) <= tolerance:
            return f"the mean of {len(column)} figures from {column[0].text} to {column[-1].text}"
        for first in range(len(column)):
            for count, total in enumerate(accumulate(amounts[first : first + 50]), 1):
                is_telling = tolerance < amount / 300 or count == len(column)
                if count > 2 and is_telling and abs(total - amount) <= tolerance:
                    return " + ".join(value.text for value in column[first : first + count])
    return None

"""Finds the specific values in a text: figures, dates, times, ids and URLs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import lru_cache
from itertools import pairwise

from hoptrace_analysis.text import dates, locales
from hoptrace_analysis.text.words import WORD, language_of, squash

_GROUPED = r"\d{1,3}(?P<separator>[,.'’ \u00a0\u202f\u2009])\d{3}(?:(?P=separator)\d{3})*(?!\d)"
_NUMBER = (
    rf"(?:\d\d?(?:,\d\d)+,\d{{3}}(?!\d)|{_GROUPED}|\d+)"
    r"(?:(?!(?P=separator))(?:\.\d+|,\d+(?![.,]?\d)))?(?:e[+-]\d\d?(?!\d))?"
)
_DURATION = re.compile(r"(0\d):(\d\d):([\d.]+)")
_CELL_BOUNDARY = re.compile(r"\S[,-]0|0,\S|\n0\n|\A0\n")
_CELL = re.compile(r"\d{1,20}(?:\.\d{1,20})?")
_DIGITS = re.compile(r"\d{1,20}")
_URL = r"(?:https?://|www\.)[^\s<>\"'`)\]|\\]+|\b10\.\d{4,9}/[^\s<>\"'`)\]|\\]+"
_ADDRESS = r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+"
# Letters and digits in one token, digits in three or more groups, or a group that starts with 0.
_ID = (
    r"(?<![A-Za-z0-9])(?:(?:[A-Z][A-Z]{0,9}[-_/]){0,4}[A-Za-z]{1,20}\d|(?![A-Z]/)(?:[A-Z]{1,10}[-_/]){1,4}\d"
    r"|\d{1,20}[A-Za-z]{1,20}\d|\d+(?:-\d+){2}|(?!\d{1,3}(?:\.\d{3})+\b)\d+(?:\.\d+){2}"
    r"|0\d\d(?![.,]\d))[A-Za-z0-9]*(?:[-_/.](?=[A-Za-z]{0,20}\d|[A-Z]{1,4}\b)[A-Za-z0-9]+)*"
)
_REFERENCE = re.compile(f"(?P<url>{_URL})|(?P<address>{_ADDRESS})")
_VALUE = re.compile(rf"(?=[A-Za-z/_-]{{0,60}}+\d)(?:(?P<id>{_ID})|(?P<number>{_NUMBER}))")
_CURRENCIES = "USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|BRL|MXN|CNY|SEK|NOK|DKK|PLN"
_CURRENCY_SIGNS = dict.fromkeys(("USD", "CAD", "AUD", "BRL", "MXN", "DOL", "REA"), "$")
_CURRENCY_SIGNS |= {"EUR": "€", "GBP": "£", "JPY": "¥", "CNY": "¥", "INR": "₹", "FRA": "CHF"}
_SIGN = re.compile(r"(?<![\w.)%+-])[-+−]\Z")
_NOT_DIGIT = re.compile(r"\D")
_MONEY_BEFORE = re.compile(rf"(?:[$€£¥₹]|\b(?:{_CURRENCIES}))\s?\Z")
_MONEY_AFTER = re.compile(rf"\s?(?:[$€£¥₹]|(?i:{_CURRENCIES}|dollars?|euros?|francs?|reais)\b)")
_GLUED_CURRENCY = re.compile(rf"(?:{_CURRENCIES})(?=\d)")
_SUFFIX = re.compile(r"\+?[ \u00a0\u202f-]?(%|¢|[万億亿]|°\s?[CF]\b|[^\W\d_]+(?:/[hs]\b|[²³])?)")
_SECOND_WORD = re.compile(r"\.? ([^\W\d_]+)")
_FIELD = re.compile(r"""([\w()]+)["']?\s?[:=]\s?["']?\Z""")
_HEDGE = re.compile(
    r"(?:[~≈]|\b(?:about|around|rough|approx|near|almost|over|under|some|than|close to|circa|ca\."
    r"|etwa|rund|knapp|fast|gut|über|environ|près de|presque|plus de|unos|unas|cerca de|casi"
    r"|quase|quasi|ongeveer|ruim|bijna|zo'n)\w*)\W{0,5}\Z",
    re.IGNORECASE,
)
# A number after one of these names something, and is not a quantity.
_LABEL = re.compile(r"(?i:[§#]|\b(?:section|clause|article|art\.|no\.|nr\.|version))\s?\Z")
_ORDINAL = frozenset(("st", "nd", "rd", "th", "er", "e", "º", "ª"))
_MAX_DIGITS = 40


@dataclass(frozen=True, slots=True)
class Value:
    kind: str  # "number", "date", "time", "id" or "url".
    text: str
    start: int
    end: int
    # What it may mean. "1.200" and "3/4/2026" each have two readings.
    amounts: tuple[tuple[float, float], ...] = ()  # Each with the size of its last digit.
    moments: tuple[tuple[int | None, ...], ...] = ()
    key: str = ""  # Its letters and digits. For a number, only the digits.
    unit: str | None = None
    is_approximate: bool = False
    currency: str | None = None  # Its sign, which several currencies may share.
    sign: int = 0  # 1 or -1, if it is written.
    field: str | None = None  # Its name, if it is in JSON or the like.

    @property
    def sign_text(self) -> str:
        return {1: "+", -1: "-"}.get(self.sign, "")

    @property
    def significant_digits(self) -> int:
        return max(len(self.key.strip("0")), 1)

    @property
    def is_year(self) -> bool:
        return self.text.isdigit() and len(self.text) == 4 and "1900" <= self.text <= "2100"


def find_values(text: str, language: str | None = None) -> list[Value]:
    """The values in a text, in order. None of them overlap."""
    references = list(_references(text)) if "/" in text or "@" in text or "www." in text else []
    rest = _blank(text, references)
    moments = [
        Value(kind, text[start:end], start, end, moments=readings, key=squash(text[start:end]))
        for kind, start, end, readings in dates.find_moments(rest)
    ]
    rest = _GLUED_CURRENCY.sub(
        lambda code: _CURRENCY_SIGNS.get(code[0], "$").rjust(3), _blank(rest, moments)
    )
    language = language or language_of(text)
    others = (
        _number(rest, match, language)
        if match["number"] and len(match[0]) < _MAX_DIGITS
        else Value("id", match[0], *match.span(), key=squash(match[0]))
        for match in _VALUE.finditer(rest)
    )
    return _with_units_of_ranges(
        text, sorted([*references, *moments, *others], key=lambda value: value.start)
    )


def _with_units_of_ranges(text: str, values: list[Value]) -> list[Value]:
    """In "2 to 8°C", both ends have the unit."""
    for index, (low, high) in enumerate(pairwise(values)):
        is_open = high.unit not in (None, "ordinal", "label") and low.amounts and low.unit is None
        if is_open and text[low.end : high.start].strip() in ("-", "–", "to"):
            values[index] = replace(low, unit=high.unit)
    return values


def source_values(text: str) -> list[Value]:
    """A text's values, and the other numbers that they may hold, such as a CSV row's cells."""
    values = find_values(text)
    values += (
        Value("date", text[start:end], start, end, moments=readings, key=squash(text[start:end]))
        for start, end, readings in dates.find_days_of_month(text)
    )
    for value in values.copy():
        if value.kind == "time" and (parts := _DURATION.fullmatch(value.text)):
            minutes = 60 * int(parts[1]) + int(parts[2]) + float(parts[3]) / 60
            duration = replace(value, kind="number", moments=(), unit="minute")
            values.append(replace(duration, amounts=((minutes, 1.0),)))
        values += _parts(text, value)
    return values


def _parts(text: str, value: Value) -> Iterator[Value]:
    if value.text.isdigit() or value.kind not in ("number", "id", "url"):
        return
    if value.kind == "number":
        around = text[max(value.start - 2, 0) : value.end + 2]
        # In prose, "68,340" is one number. Between other cells it may be two.
        is_in_row = not value.amounts or _CELL_BOUNDARY.search(around.replace(value.text, "0"))
        if not is_in_row or value.unit:
            return
    unit = None if value.kind == "number" else "label"
    for part in (_CELL if value.kind == "number" else _DIGITS).findall(value.text):
        if (key := squash(part)) != value.key:
            amounts = _amounts(part, "en")
            yield Value("number", part, value.start, value.end, amounts, key=key, unit=unit)


def _references(text: str) -> Iterator[Value]:
    for match in _REFERENCE.finditer(text):
        found = match[0].rstrip(".,;:!?*_")
        address = re.sub(r"\A(?:https?://)?(?:www\.|(?:dx\.)?doi\.org/)?|#.*", "", found)
        kind = "url" if match["url"] else "id"
        yield Value(kind, found, match.start(), match.start() + len(found), key=squash(address))


def _blank(text: str, values: list[Value]) -> str:
    pieces: list[str] = []
    position = 0
    for value in values:
        pieces += text[position : value.start], "\n" * (value.end - value.start)
        position = value.end
    return "".join(pieces) + text[position:]


def _number(text: str, match: re.Match[str], language: str | None) -> Value:
    start, end = match.span()
    amounts, before = _amounts(match[0], language), text[max(start - 40, 0) : start]
    currency = _MONEY_BEFORE.search(before, len(before) - 5)
    unit, known_units = "money" if currency else None, locales.units(language)
    if _LABEL.search(before, len(before) - 12):
        return Value("number", match[0], start, end, amounts, key=squash(match[0]), unit="label")
    suffix = _SUFFIX.match(text, end)
    if suffix and (factor := locales.scales(language).get(name := suffix[1].casefold())):
        scaled = tuple((amount * factor, step * factor) for amount, step in amounts)
        # "5 m" may be metres, and "12B" a seat.
        is_sure = currency or len(name) > 2 or suffix[1] in "kKM" or not name.isascii()
        if is_sure or name not in known_units:
            amounts, end = scaled if is_sure else (*amounts, *scaled), suffix.end()
            suffix = _SUFFIX.match(text, end)
        else:
            amounts = (*amounts, *scaled)
    named = currency or _MONEY_AFTER.match(text, end + text.startswith(". E", end))
    if named:
        unit = "money"
    elif suffix:
        unit, end = _unit_after(text, suffix, known_units) or (None, end)
        if unit is None and suffix.start(1) == end:
            unit, end = "ordinal" if suffix[1] in _ORDINAL else None, suffix.end()
    field = _FIELD.search(before) if before.rstrip("\"' ").endswith((":", "=")) else None
    if unit is None and field and len(field[1]) > 1:
        words = WORD.findall(
            field[1].casefold().partition("_per_")[0] if "_" in field[1] else field[1]
        )
        unit = next(filter(None, (known_units.get(word.casefold()) for word in words[::-1])), None)
    start -= len(currency[0]) if currency else 0
    is_approximate = _HEDGE.search(text, max(start - 20, 0), start) is not None
    is_approximate |= text.startswith("+ ", match.end())  # As in "60+ billion".
    sign = _SIGN.search(text, max(start - 2, 0), start)
    return Value(
        "number",
        text[start:end].strip(),
        start,
        end,
        amounts,
        key=_NOT_DIGIT.sub("", match[0]),
        unit=unit,
        is_approximate=is_approximate,
        currency=named and _CURRENCY_SIGNS.get(named[0].strip()[:3].upper(), named[0].strip()),
        sign=0 if sign is None else 1 if sign[0] == "+" else -1,
        field=field[1] if field else None,
    )


def _unit_after(text: str, suffix: re.Match[str], known: dict[str, str]) -> tuple[str, int] | None:
    name = suffix[1].replace(" ", "").casefold()
    second = _SECOND_WORD.match(text, suffix.end())
    if second and (unit := known.get(name + second[1].casefold())):
        return unit, second.end()
    return (known[name], suffix.end()) if name in known else None


@lru_cache(maxsize=20_000)
def _amounts(number: str, language: str | None) -> tuple[tuple[float, float], ...]:
    digits = re.sub(r"[ '’\u00a0\u202f\u2009]", "", number)
    if digits.isdigit():
        return ((float(digits), 1.0),)
    from babel.numbers import NumberFormatError, parse_decimal

    readings: list[Decimal] = []
    for locale in ("de", "en", "en_IN") if language not in ("en", None) else ("en", "en_IN", "de"):
        try:
            readings.append(parse_decimal(digits, locale, strict=True))
        except NumberFormatError:
            continue
        if language == "en":
            break
    return tuple(dict.fromkeys((float(r), 10.0 ** int(r.as_tuple().exponent)) for r in readings))

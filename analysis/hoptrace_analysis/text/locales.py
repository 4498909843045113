"""The names of months, large numbers and units in the languages that are read, from CLDR."""

import re
from collections.abc import Callable
from functools import cache
from itertools import product
from typing import Literal, TypeVar

from hoptrace_analysis.text.words import squash

T = TypeVar("T")
LANGUAGES = ("en", "de", "fr", "es", "pt", "it", "nl")
# CLDR's ids. The part after the dimension is also a name that Pint reads.
_UNITS = {
    "length": "kilometer meter centimeter millimeter micrometer mile yard foot inch",
    "mass": "tonne kilogram gram milligram microgram pound ounce",
    "duration": "year month week day hour minute second millisecond",
    "temperature": "celsius fahrenheit",
    "volume": "liter milliliter gallon cubic-meter",
    "area": "square-meter square-foot square-kilometer hectare acre",
    "speed": "kilometer-per-hour mile-per-hour meter-per-second knot",
    "digital": "byte kilobyte megabyte gigabyte terabyte",
    "energy": "kilowatt-hour kilocalorie kilojoule",
    "power": "watt kilowatt megawatt",
}
# Spellings that people and programs use, and CLDR lacks.
_OTHER_UNITS = {
    "pound": "lbs",
    "kilogram": "kilo kilos",
    "microgram": "mcg ug",
    "celsius": "c",
    "fahrenheit": "f",
    "second": "s secs",
    "minute": "min mins",
    "hour": "h hrs",
    "meter": "m",
    "tonne": "t tons",
    "kilometer per hour": "kph kmh",
    "square foot": "sqft",
    "square meter": "sqm m2",
    "megawatt hour": "mwh",
    "kibibyte": "kib",
    "mebibyte": "mib",
    "gibibyte": "gib",
    "tebibyte": "tib",
    "percent": "% pct percent prozent procent",
    "cent": "¢ cent cents p pence centimes céntimos centavos centesimi minor",
}
_OTHER_SCALES = {
    1e3: "k thousands",
    1e5: "lakh lakhs",
    1e6: "m mn mm mio mln",
    1e7: "crore crores",
    1e9: "b bn mrd mld",
    1e12: "tn",
}
# In running text, these are far more often words.
_NOT_UNITS = frozenset(("a", "an", "b", "e", "in", "ha", "nd", "o", "to", "u", "w"))
_NAME_CHARS = 10
_DIGITS = re.compile(r"[\d\s.]+")


@cache
def months() -> dict[str, int]:
    from babel.dates import get_month_names

    return {"sept": 9} | {
        name.casefold().rstrip("."): number
        for language in LANGUAGES
        for width in ("wide", "abbreviated")
        for number, name in get_month_names(width, locale=language).items()
        if width == "wide" or name.rstrip(".") not in ("set", "out", "ago")
    }


def is_well_known(key: str) -> bool:
    """Whether a squashed name starts like that of a country, a region or a large city."""
    return key[:_NAME_CHARS] in _well_known()


@cache
def _well_known() -> frozenset[str]:
    from babel import Locale
    from babel.core import get_global

    cities = (zone.rpartition("/")[2] for zone in get_global("zone_territories"))
    names = (*Locale("en").territories.values(), *cities)
    return frozenset(squash(name)[:_NAME_CHARS] for name in names)


@cache
def scales(language: str | None) -> dict[str, float]:
    """Words such as `million` and `Mio`, as a text in that language may use them."""
    return _for_language(language, _scales_in) | {
        name: scale for scale, names in _OTHER_SCALES.items() for name in names.split()
    }


@cache
def units(language: str | None) -> dict[str, str]:
    """Each spelling of a unit, in lower case and without spaces, with the unit's name."""
    found = _for_language(language, _units_in) | _units_in("en_GB")
    found |= {name: unit for unit, names in _OTHER_UNITS.items() for name in names.split()}
    return {spelling: unit for spelling, unit in found.items() if spelling not in _NOT_UNITS}


def _for_language(language: str | None, names_in: Callable[[str], dict[str, T]]) -> dict[str, T]:
    """Another language's short names are left out, as they may be words of this one."""
    found: dict[str, T] = {}
    for other in (*LANGUAGES, "ja", "zh"):
        found |= {k: v for k, v in names_in(other).items() if len(k) > 3 or not k.isascii()}
    return found | names_in("en") | names_in(language or "en")


@cache
def _scales_in(language: str) -> dict[str, float]:
    from babel.numbers import format_compact_decimal

    found = {}
    powers = (4, 8) if language in ("ja", "zh") else (3, 6, 9, 12)
    forms: tuple[Literal["short", "long"], ...] = ("short", "long")
    for power, form, count in product(powers, forms, (1, 2)):
        text = format_compact_decimal(count * 10**power, format_type=form, locale=language)
        name = _DIGITS.sub(" ", text).strip().casefold()
        if name.isalpha() and name != "t" and not text[1:2].isdigit():
            found[name] = 10.0**power
    return found


@cache
def _units_in(language: str) -> dict[str, str]:
    from babel.units import format_unit

    found = {}
    lengths: tuple[Literal["short", "long"], ...] = ("short", "long")
    for dimension, names in _UNITS.items():
        for unit, length, count in product(names.split(), lengths, (1, 2)):
            text = format_unit(count, f"{dimension}-{unit}", length, locale=language)
            found[_DIGITS.sub("", text).casefold()] = unit.replace("-", " ")
    return found

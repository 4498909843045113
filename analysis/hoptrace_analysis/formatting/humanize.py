"""Figures, written for people."""

import math
from collections.abc import Iterable
from difflib import get_close_matches

UNKNOWN = "?"


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def count(number: int | None) -> str:
    return UNKNOWN if number is None else f"{number:,}"


def money(usd: float | None, unpriced: int = 0) -> str:
    """Three significant digits at least. A `+` marks a sum that lacks unpriced calls."""
    if usd is None:
        return UNKNOWN
    rounded = usd * (1 + 1e-12)  # A half goes up, though its float may lie just below.
    decimals = max(2, 2 - math.floor(math.log10(float(f"{rounded:.2e}")))) if usd > 0 else 0
    return f"${rounded:,.{decimals}f}{'+' if unpriced else ''}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    if seconds == 0:
        return "0"
    if seconds < 0.00005:
        return "<0.1 ms"
    if seconds < 0.9995:
        return f"{seconds * 1000:.{1 if seconds < 0.00995 else 0}f} ms"
    if seconds < 99.95:
        return f"{seconds:.{2 if seconds < 9.995 else 1}f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m {rest:02}s" if minutes < 60 else f"{minutes // 60:,}h {minutes % 60:02}m"


def size(octets: int | None) -> str:
    if octets is None:
        return UNKNOWN
    if octets < 1000:
        return f"{octets} B"
    power = min(int(math.log(octets, 1000)), 4)
    return f"{octets / 1000**power:.1f} {' kMGT'[power]}B"


def share(part: float | None, whole: float | None) -> str:
    if not part or not whole:
        return ""
    return "<1%" if part / whole < 0.005 else f"{part / whole:.0%}"


def percent(rate: float) -> str:
    return "<0.1%" if 0 < rate < 0.0005 else f"{rate:.1%}".replace(".0%", "%")


def truncate(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def did_you_mean(name: str, known: Iterable[str]) -> str | None:
    """A remedy for a mistyped name, if one is near it."""
    spellings = {each.casefold(): each for each in sorted(known)}
    near = get_close_matches(name.casefold(), spellings, 1, 0.7)
    return f"did you mean {spellings[near[0]]!r}?" if near else None

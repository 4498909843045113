"""Formats counts, costs, durations and sizes for people to read. An unknown value is `?`."""

import math

UNKNOWN = "?"
# One token of the cheapest model costs more than this, so anything less is a rounding error.
_NOISE_USD = 1e-9


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def count(number: int | None, left_out: int = 0) -> str:
    """Format a count. A trailing `+` means that some of what it adds up is unknown."""
    return UNKNOWN if number is None else f"{number:,}{'+' if left_out else ''}"


def money(usd: float | None, unpriced: int = 0) -> str:
    """Format dollars with at least three significant digits.

    A trailing `+` means that the sum leaves out unpriced calls.
    """
    if usd is None:
        return UNKNOWN
    size = abs(usd) * (1 + 1e-12)  # Round halves up, even if the float is just below the half.
    suffix = "+" if unpriced else ""
    if size < _NOISE_USD:
        return f"$0{suffix}"
    decimals = max(2, 2 - math.floor(math.log10(float(f"{size:.2e}"))))
    return f"{'-' if usd < 0 else ''}${size:,.{decimals}f}{suffix}"


def signed_money(usd: float | None) -> str:
    """Format a change in dollars, with its sign."""
    return ("+" if usd is not None and usd >= _NOISE_USD else "") + money(usd)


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
    minutes, remainder = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes}m {remainder:02}s"
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h {minutes:02}m" if hours < 48 else f"{hours // 24:,}d {hours % 24}h"


def size(byte_count: int | None) -> str:
    if byte_count is None:
        return UNKNOWN
    if byte_count < 1000:
        return f"{byte_count} B"
    power = min(int(math.log(byte_count, 1000)), 4)
    return f"{byte_count / 1000**power:.1f} {' kMGT'[power]}B"


def share(part: float | None, total: float | None) -> str:
    """Format `part` as a percentage of `total`, or return "" if either is zero or unknown."""
    if not part or not total:
        return ""
    return "<1%" if part / total < 0.005 else f"{part / total:.0%}"


def cached_share(cached: float | None, input_tokens: float | None) -> str:
    """The share of the input that was read from the cache. It is "" only if there was no input."""
    if input_tokens == 0:
        return ""
    if cached is None or input_tokens is None:
        return UNKNOWN
    return share(cached, input_tokens) or "0%"


def percent(rate: float) -> str:
    return "<0.1%" if 0 < rate < 0.0005 else f"{rate:.1%}".replace(".0%", "%")


def signed_percent(change: float) -> str:
    """Format a relative change, with its sign. Only a fall to zero is -100%."""
    if abs(change) < 0.0005:
        return "<0.1%" if change else "0%"
    if -1 < change <= -0.995:
        return f"{max(change, -0.999):+.1%}"
    return f"{change:+,.{0 if abs(change) >= 0.0995 else 1}%}"


def truncate(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def one_line(text: str, limit: int) -> str:
    return truncate(" ".join(text[: 4 * limit].split()), limit)

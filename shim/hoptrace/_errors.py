"""Errors that are shown to users as they are, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class HoptraceError(Exception):
    """An error whose message is one line: the cause, then the fix."""


def did_you_mean(name: str, candidates: Iterable[str]) -> str | None:
    """Suggest the candidate closest to a mistyped name, or return None if none is close."""
    by_casefold = {candidate.casefold(): candidate for candidate in sorted(candidates)}
    matches = get_close_matches(name.casefold(), by_casefold, 1, 0.7)
    return f"did you mean {by_casefold[matches[0]]!r}?" if matches else None

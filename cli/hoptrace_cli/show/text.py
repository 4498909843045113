"""Users' text, as a terminal should show them."""

import re
import sys

# Control characters, and those that reverse or break a line.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def note(text: str) -> None:
    """One line on standard error."""
    print(f"hoptrace: {printable(text)}", file=sys.stderr, flush=True)

"""Users' text, as a terminal should show them."""

import sys

from hoptrace_analysis.formatting.escape import printable

__all__ = ["note", "printable"]


def note(text: str) -> None:
    """One line on standard error."""
    print(f"hoptrace: {printable(text)}", file=sys.stderr, flush=True)

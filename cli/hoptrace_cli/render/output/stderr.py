"""Prints errors and hints to standard error, so that they stay out of a report's output."""

import sys
from collections.abc import Iterable
from datetime import datetime

from hoptrace_analysis.formatting.escape import printable
from hoptrace_analysis.formatting.humanize import plural


def note(text: str) -> None:
    """Print one line to standard error, with unprintable characters escaped."""
    print(f"hoptrace: {printable(text)}", file=sys.stderr, flush=True)


def note_no_runs(
    target: object, has_time_range: bool, other_traces: int = 0, where: str = ""
) -> None:
    if where:
        note(f"no runs{' in that time range' if has_time_range else ''} match {where}")
    elif other_traces:
        note(
            f"no runs here, only {plural(other_traces, 'trace')} with no agent, model call, tool "
            "or message; see `hoptrace runs --other-traces`"
        )
    elif has_time_range:
        note("no runs started in that time range; omit --since and --until to see all runs")
    else:
        note(
            f"no runs in {target} yet; "
            "run a traced script, `hoptrace import FILE` or `hoptrace demo`"
        )


def note_losses(losses: Iterable[tuple[int, str, datetime]]) -> None:
    """Warn about spans that are missing from the totals, with one line for each cause."""
    for spans, cause, first in losses:
        verb = "quarantined" if (cause or "").startswith("set aside") else "dropped"
        note(f"{spans:,} spans were {verb} ({cause}) since {first:%Y-%m-%d}; totals exclude them")

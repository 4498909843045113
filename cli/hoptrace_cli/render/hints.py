"""What to say when a report has nothing to cover, or lacks spans."""

from collections.abc import Iterable
from datetime import datetime

from hoptrace_cli.render.text import note


def note_no_runs(target: object, is_narrowed: bool) -> None:
    if is_narrowed:
        note("no run began in that time; leave out --since and --until to see them all")
    else:
        note(
            f"no runs in {target} yet; "
            "run a traced script, `hoptrace import FILE` or `hoptrace demo`"
        )


def note_losses(losses: Iterable[tuple[int, str, datetime]]) -> None:
    for spans, cause, first in losses:
        fate = "left out" if (cause or "").startswith("set aside") else "dropped"
        note(f"{spans:,} spans were {fate} ({cause}) from {first:%Y-%m-%d} on; totals lack them")

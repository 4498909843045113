"""A request to remove data from a store, and its result.

The field names are the JSON keys of the collector's removal route, so they must never change.
"""

import re
from dataclasses import dataclass

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.formatting.humanize import plural
from hoptrace_analysis.reports.scope import parse_time_ns


@dataclass(frozen=True, slots=True)
class Removal:
    """Times are as `--since` takes them, so an age moves on with the clock."""

    older_than: str | None = None
    content_older_than: str | None = None
    run: str | None = None
    user: str | None = None
    is_dry_run: bool = False
    # Routine removals leave a little free space in the file, for new spans to fill.
    is_routine: bool = False

    def __post_init__(self) -> None:
        for moment in (self.older_than, self.content_older_than):
            if moment is not None:
                parse_time_ns(moment)
                if self.is_routine and not re.fullmatch(r"[\d.]+ ?[a-z]", moment.strip()):
                    raise HoptraceError(f"{moment!r} is a date; retention takes an age such as 30d")


@dataclass(slots=True)
class Removed:
    runs: int = 0
    spans: int = 0
    # The runs that lost their content, and those that are kept until a lake has them.
    expired_runs: int = 0
    unexported_runs: int = 0
    bytes_before: int = 0
    bytes_after: int = 0

    def summary(self, is_dry_run: bool = False) -> str:
        parts = []
        if self.spans:
            parts.append(f"{plural(self.runs, 'run')} ({plural(self.spans, 'span')})")
        if self.expired_runs:
            parts.append(f"the content of {plural(self.expired_runs, 'run')}")
        said = [f"{'would remove' if is_dry_run else 'removed'} {' and '.join(parts)}"] * bool(
            parts
        )
        if self.unexported_runs:
            said.append(f"kept {plural(self.unexported_runs, 'run')} not yet exported")
        return "; ".join(said)

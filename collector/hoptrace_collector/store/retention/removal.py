"""A request to remove data from a store, and its result.

The field names are the JSON keys of the collector's removal route, so they must never change.
"""

import re
from dataclasses import dataclass

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.formatting.humanize import plural
from hoptrace_analysis.reports.scope import parse_time_ns


@dataclass(frozen=True, slots=True)
class RemovalRequest:
    """What to remove. Times are written as for `--since`, so an age is relative to each use."""

    older_than: str | None = None
    content_older_than: str | None = None
    run: str | None = None
    user: str | None = None
    is_dry_run: bool = False
    # True for a collector's periodic retention, which compacts the file only if much of it is free.
    # New spans fill the rest.
    is_routine: bool = False

    def __post_init__(self) -> None:
        for cutoff in (self.older_than, self.content_older_than):
            if cutoff is not None:
                parse_time_ns(cutoff)
                if self.is_routine and not re.fullmatch(r"[\d.]+ ?[a-z]", cutoff.strip()):
                    raise HoptraceError(f"{cutoff!r} is a date; retention takes an age such as 30d")


@dataclass(slots=True)
class RemovalResult:
    runs: int = 0
    spans: int = 0
    # The runs whose content was removed, and the runs that were kept until they are exported.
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
        clauses = []
        if parts:
            verb = "would remove" if is_dry_run else "removed"
            clauses.append(f"{verb} {' and '.join(parts)}")
        if self.unexported_runs:
            clauses.append(f"kept {plural(self.unexported_runs, 'run')} not yet exported")
        return "; ".join(clauses)

"""Which runs a report covers."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any

from hoptrace_analysis.errors import HoptraceError, NoRunsError
from hoptrace_analysis.reports import Query

TimeSpec = str | date | timedelta
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_EPOCH = datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True, slots=True)
class Scope:
    """A condition on the facts' tables, and its parameters."""

    where: str
    parameters: dict[str, Any]


def scope(
    query: Query,
    run: str | None = None,
    since: TimeSpec | None = None,
    until: TimeSpec | None = None,
) -> Scope:
    conditions = ["true"]
    parameters: dict[str, Any] = {}
    for name, comparison, moment in (("since", ">=", since), ("until", "<", until)):
        if moment is not None:
            conditions.append(f"run_start_ns {comparison} ${name}")
            parameters[name] = parse_time_ns(moment)
    if run is not None:
        parameters["run"], parameters["start"] = find_run(query, run)
        conditions.append("run_id = $run and run_start_ns = $start")
    return Scope(" and ".join(conditions), parameters)


def find_run(query: Query, prefix: str | None) -> tuple[str, int]:
    """The id and start of the run that holds a trace whose id begins so, or of the latest."""
    if prefix is None:
        latest = "select run_id, run_start_ns from internal.runs order by 2 desc, 1 limit 1"
        found = query(latest, {})
        if found.is_empty():
            raise NoRunsError("the store has no runs yet; run a traced script, or `hoptrace demo`")
        return found.item(0, 0), found.item(0, 1)
    # Bounded by the starts, or the whole table of runs would be read as well.
    found = query(
        """
        with fitting as materialized (
            select distinct run_id, run_start_ns from internal.traces
            where starts_with(trace_id, $prefix)
        )
        select run_id, run_start_ns from internal.runs
        where run_start_ns in (select run_start_ns from fitting)
            and run_id in (select run_id from fitting)
        order by run_id limit 4
        """,
        {"prefix": as_prefix(prefix)},
    )
    if found.is_empty():
        raise HoptraceError(
            f"no run has an id that starts with {prefix!r}; `hoptrace runs` lists them"
        )
    if found.height > 1:
        examples = ", ".join(run_id[:12] for run_id in found["run_id"][:3])
        raise HoptraceError(f"{prefix!r} fits several runs ({examples}); give more of the id")
    return found.item(0, 0), found.item(0, 1)


def as_prefix(given: str) -> str:
    """The start of an id, as ids are stored. An empty one fits none."""
    return given.strip().lower().removeprefix("0x").replace("-", "") or "?"


def parse_time_ns(moment: TimeSpec) -> int:
    """An age such as `7d`, or a date or time, which is in UTC unless it says otherwise."""
    try:
        when = _parse(moment) if isinstance(moment, str) else moment
        if isinstance(when, timedelta):
            when = datetime.now(UTC) - when
    except (ValueError, OverflowError):
        raise HoptraceError(
            f"{moment!r} is not a time; give an age such as 30m, 12h or 7d, "
            "or a date such as 2026-12-01 or 2026-12-01T09:30"
        ) from None
    if not isinstance(when, datetime):
        when = datetime(when.year, when.month, when.day)
    since_epoch = (when if when.tzinfo else when.replace(tzinfo=UTC)) - _EPOCH
    return max(min(since_epoch // timedelta(microseconds=1) * 1000, 2**63 - 1), 0)


def _parse(text: str) -> datetime | timedelta:
    if age := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", text.strip()):
        return timedelta(**{_UNITS[age[2]]: float(age[1])})
    return datetime.fromisoformat(text.strip())

"""Selects the runs that a report covers, by run id, by time and by a filter."""

import logging
import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Any

from hoptrace_analysis.errors import HoptraceError, NoRunsError
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.filters import NO_FILTER, Filter, Where, resolve_filter
from hoptrace_analysis.reports.time_zones import month_start, to_ns

TimeSpec = str | date | timedelta
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_MONTHS = {"this-month": 0, "last-month": -1}


@dataclass(frozen=True, slots=True)
class Scope:
    """A SQL condition that selects rows of the fact tables, and the parameters that it uses."""

    where: str
    parameters: dict[str, Any]
    filter: Filter = NO_FILTER  # It is already part of `where`.
    unfiltered: str = "true"  # If there is a filter, `where` without it.

    def filtered(self, run_filter: Filter) -> "Scope":
        """Narrow a scope that has no filter yet to the runs that match one."""
        if not run_filter:
            return self
        where = f"{self.where} and {run_filter.condition(self.where)}"
        return Scope(where, self.parameters | run_filter.parameters, run_filter, self.where)

    def of_agents(self, *columns: str) -> str:
        """`where`, for a report that under `agent=NAME` shows only that agent's own rows."""
        where = self.where
        if self.filter.agents and columns == ("agent",):  # Its rows show that it took part.
            where = self._with_condition(self.filter.without_agents().condition(self.unfiltered))
        return f"{where} and {self.filter.of_agents(*columns)}"

    @property
    def of_runs(self) -> str:
        """The same as `where`, but only for `internal.runs`, and faster."""
        return self._with_condition(self.filter.of_runs(self.unfiltered))

    def _with_condition(self, condition: str) -> str:
        if not self.filter:
            return self.where
        return self.where.replace(self.filter.condition(self.unfiltered), condition)


def scope(
    query: Query,
    run: str | None = None,
    since: TimeSpec | None = None,
    until: TimeSpec | None = None,
    where: Where | Filter | None = None,
    zone: tzinfo = UTC,
) -> Scope:
    """Build the scope for a run id prefix, a time range and a filter. The default is every run."""
    conditions = ["true"]
    parameters: dict[str, Any] = {}
    for name, comparison, time_spec in (("since", ">=", since), ("until", "<", until)):
        if time_spec is not None:
            conditions.append(f"run_start_ns {comparison} ${name}")
            parameters[name] = parse_time_ns(time_spec, zone)
    if run is not None:
        parameters["run"], parameters["start"] = find_run(query, run)
        conditions.append("run_id = $run and run_start_ns = $start")
    return Scope(" and ".join(conditions), parameters).filtered(as_filter(query, where))


def as_filter(query: Query, where: Where | Filter | None) -> Filter:
    """Resolve a filter and log its warnings. Whoever resolved a `Filter` shows its warnings."""
    if isinstance(where, Filter):
        return where
    run_filter = resolve_filter(query, where, respell=True)
    for warning in (*run_filter.respellings, *run_filter.warnings):
        logging.getLogger("hoptrace").warning("%s", warning)
    return run_filter


def find_run(query: Query, prefix: str | None) -> tuple[str, int]:
    """Return the id and start time of the run that has a trace whose id starts with `prefix`.

    A trace that is not a run is found too. If `prefix` is None, return those of the latest run.
    """
    if prefix is None:
        latest = "select run_id, run_start_ns from internal.runs order by 2 desc, 1 limit 1"
        matches = query(latest, {})
        if matches.is_empty():
            raise _no_runs_error(query)
        return matches.item(0, 0), matches.item(0, 1)
    # Filter on the start times too, or DuckDB would scan the whole runs table.
    matches = query(
        """
        with matching as materialized (
            select distinct run_id, run_start_ns from internal.traces
            where starts_with(trace_id, $prefix)
        )
        from (
            select run_id, run_start_ns from internal.runs
            union all select run_id, run_start_ns from internal.other_traces
        )
        where run_start_ns in (select run_start_ns from matching)
            and run_id in (select run_id from matching)
        order by run_id limit 4
        """,
        {"prefix": as_prefix(prefix)},
    )
    if matches.is_empty():
        raise HoptraceError(
            f"no run has an id that starts with {prefix!r}; list the runs with `hoptrace runs`"
        )
    if matches.height > 1:
        examples = ", ".join(run_id[:12] for run_id in matches["run_id"][:3])
        raise HoptraceError(f"{prefix!r} matches several runs ({examples}); use a longer prefix")
    return matches.item(0, 0), matches.item(0, 1)


def _no_runs_error(query: Query) -> NoRunsError:
    other_traces = query("select count(*) from internal.other_traces", {}).item()
    error = NoRunsError(
        "the store has no runs, only other traces; see `hoptrace runs --other-traces`"
        if other_traces
        else "the store has no runs yet; run a traced script, or `hoptrace demo`"
    )
    error.other_traces = other_traces
    return error


def as_prefix(text: str) -> str:
    """Normalise an id prefix to the form in which ids are stored. An empty one matches no id."""
    return text.strip().lower().removeprefix("0x").replace("-", "") or "?"


def parse_time_ns(time_spec: TimeSpec, zone: tzinfo = UTC) -> int:
    """Convert an age such as `7d`, a month, a date or a time to nanoseconds since the epoch.

    A month or a date means its start. Without a time zone of its own, it is taken to be in `zone`.
    """
    try:
        parsed = _parse_time_text(time_spec, zone) if isinstance(time_spec, str) else time_spec
        if isinstance(parsed, timedelta):
            parsed = datetime.now(UTC) - parsed
    except (ValueError, OverflowError):
        raise HoptraceError(
            f"{time_spec!r} is not a time; give an age such as 30m, 12h or 7d, "
            "a date such as 2026-12-01 or 2026-12-01T09:30, this-month or last-month"
        ) from None
    if not isinstance(parsed, datetime):
        parsed = datetime(parsed.year, parsed.month, parsed.day)
    return to_ns(parsed, zone)


def parse_age(text: str) -> timedelta | None:
    age = re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", text.strip())
    return timedelta(**{_UNITS[age[2]]: float(age[1])}) if age else None


def _parse_time_text(text: str, zone: tzinfo) -> datetime | timedelta:
    text = text.strip()
    if (age := parse_age(text)) is not None:
        return age
    if text in _MONTHS:
        return month_start(datetime.now(zone), _MONTHS[text])
    return datetime.fromisoformat(f"{text}-01" if re.fullmatch(r"\d{4}-\d\d", text) else text)

"""Parses budgets. Anything that is not understood is an error, because it would enforce nothing."""

import math
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from hoptrace_analysis.errors import HoptraceError, did_you_mean
from hoptrace_analysis.findings import KINDS
from hoptrace_analysis.reports.filters import Terms, parse_where
from hoptrace_analysis.reports.scope import TimeSpec, parse_time_ns

EVERY_AGENT = "*"
RUN_COST, MEAN_COST = "run_cost_usd", "mean_run_cost_usd"
HOURLY, DAILY = "hourly_cost_usd", "daily_cost_usd"
P95, ERROR_RATE = "p95_s", "error_rate"
FINDINGS, NEW_PROBLEMS = "forbidden_findings", "new_problems"
ALLOWED_TOOLS, FORBIDDEN_TOOLS = "allowed_tools", "forbidden_tools"
SPENDING = (HOURLY, DAILY)
COSTS = (RUN_COST, MEAN_COST, *SPENDING)
TOOLS = (ALLOWED_TOOLS, FORBIDDEN_TOOLS)
_FIGURES = (*COSTS, P95, ERROR_RATE)
_LIMITS = (*_FIGURES, FINDINGS, NEW_PROBLEMS, *TOOLS)
_SETTINGS = ("since", "min_runs", "allow_unpriced")
# Each limit is a number, a `Multiple`, or a list of kinds of finding or of tools.
Limits = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Multiple:
    """A limit that is relative to the usual figure, written as "2x"."""

    factor: float


@dataclass(frozen=True, slots=True)
class Table:
    """The limits in one table of the file, and the filter for the runs that they apply to."""

    limits: Limits
    where: Terms


@dataclass(frozen=True, slots=True)
class Section:
    """The top of the file or one `[[budgets]]`, with the agents' tables under it."""

    of_runs: Table
    of_agents: dict[str, Table]


@dataclass(frozen=True, slots=True)
class Budgets:
    location: str
    sections: list[Section]  # The first is the top of the file.
    since: TimeSpec | None
    min_runs: int
    allow_unpriced: bool

    @property
    def named_agents(self) -> list[str]:
        return sorted({name for each in self.sections for name in each.of_agents} - {EVERY_AGENT})


def parse(text: str, location: str) -> Budgets:
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise HoptraceError(
            f"{location} is not valid TOML: {error}; put quotes around text, but not numbers"
        ) from None
    return read(document, location)


def read(document: Mapping[str, Any], location: str) -> Budgets:
    try:
        _require_known("", document, (*_LIMITS, *_SETTINGS, "where", "agents", "budgets"))
        top = _section("", document, {})
        more = _more_sections(document.get("budgets", []), top.of_runs.where)
        if not top.of_runs.limits and not top.of_agents and not more:
            raise HoptraceError("it sets no budget; add one, such as run_cost_usd = 0.50")
        return Budgets(location, [top, *more], *_settings(document))
    except HoptraceError as error:
        raise HoptraceError(f"{location}: {error}") from None


def _section(path: str, table: Mapping[str, Any], inherited: Terms) -> Section:
    where = _where(path, table, inherited)
    agents = _table(f"{path}agents", table.get("agents", {}))
    of_agents = {name: _agent_table(path, name, each, where) for name, each in agents.items()}
    return Section(Table(_limits(path, table), where), of_agents)


def _more_sections(tables: Any, inherited: Terms) -> list[Section]:
    if not isinstance(tables, list | tuple) or not all(isinstance(t, Mapping) for t in tables):
        raise HoptraceError("budgets is not a list of tables; begin each with [[budgets]]")
    sections = []
    for number, table in enumerate(tables, 1):
        path = f"budgets[{number}]"
        _forbid_settings(path, table)
        _require_known(f"{path}.", table, (*_LIMITS, "where", "agents"))
        sections.append(section := _section(f"{path}.", table, inherited))
        if not section.of_runs.limits and not section.of_agents:
            raise HoptraceError(f"{path} sets no budget; add one, or remove the table")
    return sections


def _where(path: str, table: Mapping[str, Any], inherited: Terms) -> Terms:
    """A table's filter. It keeps each key of the table around it that it does not set itself."""
    try:
        own = parse_where(table.get("where"))
    except HoptraceError as error:
        raise HoptraceError(f"{path}where: {error}") from None
    # TOML gives the lines under a [where] heading to that table, where they would enforce nothing.
    if misplaced := next(
        (key for key in own if key in (*_LIMITS, "min_runs", "allow_unpriced")), None
    ):
        raise HoptraceError(f"{misplaced} is inside {path}where; move it above that table")
    return inherited | own


def _forbid_settings(path: str, table: Mapping[str, Any]) -> None:
    if setting := next((key for key in table if key in _SETTINGS), None):
        raise HoptraceError(f"{setting} is under [{path}]; move it above the first table")


def _table(path: str, value: Any) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise HoptraceError(f"{path} is not a table; put an agent's budgets under [agents.NAME]")
    return value


def _agent_table(section: str, name: str, value: Any, inherited: Terms) -> Table:
    table = _table(path := f"{section}agents.{name}", value)
    _forbid_settings(path, table)
    if inner := next(
        (k for k, v in table.items() if isinstance(v, Mapping) and k != "where"), None
    ):
        raise HoptraceError(f'{path} holds a table; if the name is "{name}.{inner}", quote it')
    _require_known(f"{path}.", table, (*_LIMITS, "where"))
    if not (limits := _limits(f"{path}.", table)):
        raise HoptraceError(f"[{path}] sets no budget; add one, or remove the table")
    return Table(limits, _where(f"{path}.", table, inherited))


def _require_known(path: str, table: Iterable[str], known: tuple[str, ...]) -> None:
    for key in table:
        if key not in known:
            fix = did_you_mean(str(key), known) or f"the keys here are {', '.join(known)}"
            raise HoptraceError(f"unknown key {f'{path}{key}'!r}; {fix}")


def _limits(path: str, table: Mapping[str, Any]) -> Limits:
    return {key: _limit(path + key, key, table[key]) for key in _LIMITS if key in table}


def _limit(path: str, key: str, value: Any) -> Any:
    if key in TOOLS:
        return _tools(path, value, may_be_empty=key == ALLOWED_TOOLS)
    if key in _FIGURES and (multiple := _multiple(path, value)):
        return multiple
    readers = {ERROR_RATE: _rate, FINDINGS: _kinds, NEW_PROBLEMS: _count}
    return readers.get(key, _amount)(path, value)


def _multiple(path: str, value: Any) -> Multiple | None:
    text = value.strip() if isinstance(value, str) else ""
    if not (match := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?[xX\u00d7]", text)):
        return None
    if not float(match[1]):
        raise HoptraceError(f'{path} is {value!r}; give a multiple above 0, such as "2x"')
    return Multiple(float(match[1]))


def _count(path: str, value: Any) -> int:
    if type(value) is not int or not 0 <= value < 2**53:
        raise HoptraceError(f"{path} is {value!r}; give the number allowed, such as 0")
    return value


def _tools(path: str, value: Any, may_be_empty: bool) -> list[str]:
    is_list = isinstance(value, list | tuple) and (value or may_be_empty)
    if not is_list or not all(type(name) is str and name for name in value):
        raise HoptraceError(f'{path} is {value!r}; list names of tools, as in ["search", "git_*"]')
    return list(value)


def _amount(path: str, value: Any) -> float:
    if type(value) not in (int, float) or not 0 <= value < math.inf:
        unit = "seconds" if path.endswith("_s") else "dollars"
        raise HoptraceError(
            f'{path} is {value!r}; give a bare number of {unit}, 0 or more, or a multiple as "2x"'
        )
    return float(min(value, 1e300))


def _rate(path: str, value: Any) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?%", value.strip()) if isinstance(value, str) else None
    if match and float(match[1]) <= 100:
        return round(float(match[1]) / 100, 12)
    # A plain 1 could mean either one run in a hundred or all of them.
    if type(value) in (int, float) and 0 <= value < 1:
        return float(value)
    raise HoptraceError(
        f'{path} is {value!r}; give a share, as "5%" or 0.05, or a multiple as "2x"'
    )


def _kinds(path: str, value: Any) -> list[str]:
    if not isinstance(value, list | tuple) or not value or not all(type(k) is str for k in value):
        raise HoptraceError(f'{path} is {value!r}; list kinds of finding, as in ["loop"]')
    for kind in value:
        if kind in KINDS and KINDS[kind].needs_other_runs:
            raise HoptraceError(f"{path} has {kind}, which only a post-mortem finds; remove it")
        if kind not in KINDS:
            fix = did_you_mean(kind, KINDS) or f"the kinds are {', '.join(sorted(KINDS))}"
            raise HoptraceError(f"{path} has {kind!r}, which is not a kind of finding; {fix}")
    return list(dict.fromkeys(value))


def _settings(document: Mapping[str, Any]) -> tuple[TimeSpec | None, int, bool]:
    since = document.get("since")
    if since is not None:
        parse_time_ns(since if isinstance(since, str | date | timedelta) else f"since = {since}")
    min_runs = document.get("min_runs", 1)
    if type(min_runs) is not int or not 0 <= min_runs < 2**63:
        raise HoptraceError(f"min_runs is {min_runs!r}; give a whole number, 0 or more")
    allow_unpriced = document.get("allow_unpriced", False)
    if not isinstance(allow_unpriced, bool):
        raise HoptraceError(f"allow_unpriced is {allow_unpriced!r}; give true or false")
    return since, min_runs, allow_unpriced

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
from hoptrace_analysis.reports.scope import TimeSpec, parse_time_ns

EVERY_AGENT = "*"
COSTS = ("run_cost_usd", "mean_run_cost_usd", "daily_cost_usd")
FINDINGS = "forbidden_findings"
_LIMITS = (*COSTS, "p95_s", "error_rate", FINDINGS)
_SETTINGS = ("since", "min_runs", "allow_unpriced")
# Each limit is a number, except `forbidden_findings`, which is a list of kinds.
Limits = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Budgets:
    location: str
    of_runs: Limits
    of_agents: dict[str, Limits]
    since: TimeSpec | None
    min_runs: int
    allow_unpriced: bool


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
        _require_known("", document, (*_LIMITS, *_SETTINGS, "agents"))
        of_runs = _limits("", document)
        agents = _table("agents", document.get("agents", {}))
        of_agents = {name: _agent_limits(name, table) for name, table in agents.items()}
        if not of_runs and not of_agents:
            raise HoptraceError("it sets no budget; add one, such as run_cost_usd = 0.50")
        return Budgets(location, of_runs, of_agents, *_settings(document))
    except HoptraceError as error:
        raise HoptraceError(f"{location}: {error}") from None


def _table(path: str, value: Any) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise HoptraceError(f"{path} is not a table; put an agent's budgets under [agents.NAME]")
    return value


def _agent_limits(name: str, value: Any) -> Limits:
    table = _table(path := f"agents.{name}", value)
    if setting := next((key for key in table if key in _SETTINGS), None):
        raise HoptraceError(f"{setting} is under [{path}]; move it above the first table")
    if inner := next((k for k, v in table.items() if isinstance(v, Mapping)), None):
        raise HoptraceError(f'{path} holds a table; if the name is "{name}.{inner}", quote it')
    _require_known(f"{path}.", table, _LIMITS)
    if not table:
        raise HoptraceError(f"[{path}] sets no budget; add one, or remove the table")
    return _limits(f"{path}.", table)


def _require_known(path: str, table: Iterable[str], known: tuple[str, ...]) -> None:
    for key in table:
        if key not in known:
            fix = did_you_mean(str(key), known) or f"the keys here are {', '.join(known)}"
            raise HoptraceError(f"unknown key {f'{path}{key}'!r}; {fix}")


def _limits(path: str, table: Mapping[str, Any]) -> Limits:
    readers = {"error_rate": _rate, FINDINGS: _kinds}
    return {
        key: readers.get(key, _amount)(path + key, table[key]) for key in _LIMITS if key in table
    }


def _amount(path: str, value: Any) -> float:
    if type(value) not in (int, float) or not 0 <= value < math.inf:
        unit = "seconds" if path.endswith("_s") else "dollars"
        raise HoptraceError(f"{path} is {value!r}; give a bare number of {unit}, 0 or more")
    return float(min(value, 1e300))


def _rate(path: str, value: Any) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?%", value.strip()) if isinstance(value, str) else None
    if match and float(match[1]) <= 100:
        return round(float(match[1]) / 100, 12)
    # A plain 1 could mean either one run in a hundred or all of them.
    if type(value) in (int, float) and 0 <= value < 1:
        return float(value)
    raise HoptraceError(f'{path} is {value!r}; give a share, as "5%" or 0.05')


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

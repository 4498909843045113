"""Parses findings.toml, which turns kinds of finding off. Each error names its line and its fix."""

from collections.abc import Iterator
from typing import Any

from hoptrace._pricing.toml_file import (
    QUOTING_HINT,
    EntryError,
    Keys,
    digest,
    reading,
    require_known,
)
from hoptrace_analysis.errors import did_you_mean
from hoptrace_analysis.findings import KINDS
from hoptrace_analysis.findings.budget import BUDGET_EXCEEDED
from hoptrace_analysis.findings.errors import INCOMPLETE_TRACE

FILE = "findings.toml"
FindingsOff = frozenset[tuple[str, str | None]]  # A kind and an agent, or None for every agent.
_ALWAYS_ON = (INCOMPLETE_TRACE.name, BUDGET_EXCEEDED.name)
_EXAMPLE = 'off = ["idle_spend"]'


def read(text: str, location: str = FILE) -> FindingsOff:
    with reading(text, location) as document:
        require_known((), document, ("off", "agents"))
        off: set[tuple[str, str | None]] = {(kind, None) for kind in _kinds((), document)}
        for agent, table in _agents(document):
            off |= {(kind, agent) for kind in _kinds(("agents", agent), table)}
    return frozenset(off)


def version(text: str, location: str = FILE) -> str:
    """A hash of what the file turns off, however that is written. Empty if it turns nothing off."""
    return digest(sorted(read(text, location), key=repr))


def _agents(document: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    agents = document.get("agents", {})
    if not isinstance(agents, dict):
        raise EntryError(
            ("agents",), f"agents must be a table; write [agents.NAME], then {_EXAMPLE}"
        )
    for agent, table in agents.items():
        keys = "agents", agent
        if not isinstance(table, dict):
            raise EntryError(
                keys, f"{agent!r} must be a table; write [agents.NAME], then {_EXAMPLE}"
            )
        for key, value in table.items():
            # TOML reads an unquoted team.poet as a table `team` with a key `poet`.
            if key != "off" and isinstance(value, dict):
                raise EntryError(
                    (*keys, key),
                    f"{agent!r} holds a table; if the name is {agent}.{key}, {QUOTING_HINT}",
                )
        require_known(keys, table, ("off",))
        yield agent, table


def _kinds(parent: Keys, table: dict[str, Any]) -> list[str]:
    keys, kinds = (*parent, "off"), table.get("off", [])
    if not isinstance(kinds, list) or not all(isinstance(kind, str) for kind in kinds):
        raise EntryError(keys, f"off must be a list of kinds of finding; write {_EXAMPLE}")
    for kind in kinds:
        if kind in _ALWAYS_ON:
            raise EntryError(
                keys, f"{kind!r} explains a run's status, so it cannot be turned off; remove it"
            )
        if kind not in KINDS:
            known = sorted(KINDS.keys() - _ALWAYS_ON)
            fix = did_you_mean(kind, known) or f"the kinds are {', '.join(known)}"
            raise EntryError(keys, f"unknown kind of finding {kind!r}; {fix}")
    return kinds

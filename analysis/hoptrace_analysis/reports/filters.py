"""The filter that every report takes as `where`: it selects runs by their labels.

A run must match every key, and for each key any one of its values.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

import orjson

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.formatting.humanize import truncate
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.spellings import with_stored_spellings

KEYS = ("service", "environment", "version", "user", "session", "status", "agent")
STATUSES = ("ok", "error", "incomplete", "paused", "stopped")
TAG_PREFIX = "tag:"
# `{"environment": "prod", "plan": ["pro", "team"]}`, or one or more texts such as `"plan=pro"`.
Where = Mapping[str, Any] | str | Iterable[str]
# Each key with its values. A tag may or may not have its prefix.
Terms = dict[str, tuple[str, ...]]

_MAX_VALUES = 200
_MAX_NAMES = 8
_MAX_NAME_CHARS = 80
_MAX_CANDIDATES = 2_000
_SAMPLE_RUNS = 5_000
_USAGE = "write KEY=VALUE, as in environment=prod"


@dataclass(frozen=True, slots=True)
class Filter:
    """A filter that has been checked against a store. The empty one selects every run."""

    terms: tuple[tuple[str, tuple[str, ...]], ...] = ()
    # One line for each value that no run has, with the nearest names.
    warnings: tuple[str, ...] = ()
    # The versions that only agents have.
    agent_versions: tuple[str, ...] = ()
    # For the fastest join: a column that identifies a run, and which set of runs is the smaller.
    join_key: str = "run_id"
    matches_most: bool = False
    # One line for each user or session that was replaced by its stored spelling.
    respellings: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.terms)

    def __str__(self) -> str:
        return describe(dict(self.terms))

    @property
    def agents(self) -> tuple[str, ...]:
        return dict(self.terms).get("agent", ())

    @property
    def parameters(self) -> dict[str, Any]:
        """The parameters that `condition` uses."""
        return self._compile("true")[1]

    def condition(self, period: str = "true") -> str:
        """SQL that is true of the matching runs' rows, in any table of facts.

        `period` is a condition on `run_start_ns` that the caller applies too. It only saves time.
        """
        if not self:
            return "true"
        runs = f"select {self.join_key} from internal.runs where {period}"
        if self.matches_most:
            return f"{self.join_key} not in ({runs} and ({self.of_runs(period)}) is not true)"
        return f"{self.join_key} in ({runs} and {self.of_runs(period)})"

    def of_runs(self, period: str = "true") -> str:
        """The same as `condition`, but only for `internal.runs`, where it needs no join."""
        return self._compile(period)[0]

    def without_agents(self) -> "Filter":
        return replace(self, terms=tuple(term for term in self.terms if term[0] != "agent"))

    def of_agents(self, *columns: str) -> str:
        """SQL that is true if a column names one of the filter's agents, or if it has none.

        Use it together with `condition`, whose parameters it shares.
        """
        names = ", ".join(f"$where_agent_{n}" for n in range(len(self.agents)))
        return f"({' or '.join(f'{c} in ({names})' for c in columns)})" if names else "true"

    def _compile(self, period: str) -> tuple[str, dict[str, Any]]:
        conditions = ["true"]
        parameters: dict[str, Any] = {}
        # The agents come last, so that the other parameters keep their names without them.
        for index, (key, values) in enumerate(sorted(self.terms, key=lambda t: t[0] == "agent")):
            alternatives = []
            for n, value in enumerate(values):
                name = f"where_{key if key == 'agent' else index}_{n}"
                sql, used = _match(key, value, name)
                if key == "agent":
                    unlisted = self._in("runs", f"{period} and agent_names is null")
                    in_turns = self._in("turns", f"{period} and {sql} and {unlisted}")
                    sql = (
                        f"contains(agent_names, ' ' || hex(${name}::varchar) || ' ') or {in_turns}"
                    )
                elif key == "version" and value in self.agent_versions:
                    sql = self._in("turns", f"{period} and {sql}")
                alternatives.append(sql)
                parameters |= used
            conditions.append(f"({' or '.join(alternatives)})")
        return " and ".join(conditions), parameters

    def _in(self, table: str, condition: str) -> str:
        return (
            f"{self.join_key} in (select {self.join_key} from internal.{table} where {condition})"
        )


NO_FILTER = Filter()


def _match(key: str, value: str, name: str) -> tuple[str, dict[str, Any]]:
    """SQL that is true of a row with this label, and its parameters."""
    if key in KEYS:
        return f'"{key}" = ${name}', {name: value}
    tag = key.removeprefix(TAG_PREFIX)
    # Python writes True, and other languages true.
    spellings = (value.lower(), value.title()) if value.lower() in ("true", "false") else (value,)
    if tag.startswith((":", ",", "}")):
        sql = f"list_contains(${name}::varchar[], tags ->> ${name}_key)"
        return sql, {name: list(spellings), f"{name}_key": _pointer(tag)}
    # Searching the text is much faster than parsing it. It is exact, because JSON escapes quotes
    # inside strings, and only the characters above can follow a closing quote.
    pairs = (orjson.dumps({tag: spelling}).decode()[1:-1] for spelling in spellings)
    parameters = {f"{name}_{n}": pair for n, pair in enumerate(pairs)}
    tests = (
        f"starts_with(tags, '{{' || ${each}) or contains(tags, ',' || ${each})"
        for each in parameters
    )
    return f"({' or '.join(tests)})", parameters


def _pointer(tag: str) -> str:
    return "/" + tag.replace("~", "~0").replace("/", "~1")


def parse_where(where: Where | None) -> Terms:
    """Read a filter in any of its forms, without looking at a store."""
    terms: Terms = {}
    for key, value in _pairs(where):
        if not isinstance(key, str) or not key.removeprefix(TAG_PREFIX):
            raise HoptraceError(f"the filter has the key {key!r}, which is not a name; {_USAGE}")
        # An unset variable in a script must not select every run, or none.
        if not isinstance(value, str | int | float) or value == "":
            raise HoptraceError(f"the filter gives {key!r} the value {value!r}; {_USAGE}")
        text = str(value).lower() if isinstance(value, bool) else str(value)
        try:
            (key + text).encode()
        except UnicodeError:
            raise HoptraceError(f"the filter on {key!r} is not valid UTF-8") from None
        if key == "status" and text not in STATUSES:
            raise HoptraceError(
                f"{text!r} is not a status; the statuses are {', '.join(STATUSES)}, "
                "and a tag of that name is tag:status"
            )
        if (tag := key.removeprefix(TAG_PREFIX)) not in KEYS and not tag.startswith(TAG_PREFIX):
            key = tag
        terms[key] = tuple(dict.fromkeys((*terms.get(key, ()), text)))
        if sum(map(len, terms.values())) > _MAX_VALUES:
            raise HoptraceError(f"the filter has more than {_MAX_VALUES} values; use SQL instead")
    return terms


def _pairs(where: Where | None) -> Iterator[tuple[Any, Any]]:
    if isinstance(where, Mapping):
        for key, given in where.items():
            is_many = isinstance(given, list | tuple | set | frozenset) and given
            yield from ((key, value) for value in (given if is_many else [given]))
    elif where is not None:
        for item in where if isinstance(where, Iterable) and type(where) is not str else [where]:
            if not isinstance(item, str) or "=" not in item:
                raise HoptraceError(f"{item!r} is not a filter; {_USAGE}")
            key, _, value = item.partition("=")
            yield key.strip(), value


def intersect(first: Terms, second: Terms) -> Terms | None:
    """The filter that requires both, or None if they have no value in common for some key."""
    shared = {
        key: tuple(value for value in values if value in second[key])
        for key, values in first.items()
        if key in second
    }
    return first | second | shared if all(shared.values()) else None


def describe(terms: Terms) -> str:
    """A filter in words, such as `environment=prod, plan=pro or team`."""
    return ", ".join(f"{key}={' or '.join(values)}" for key, values in terms.items())


def resolve_filter(
    query: Query, where: Where | None, strict: bool = True, respell: bool = False
) -> Filter:
    """Check a filter against the runs of a store, whenever they started.

    A value that no run has gives a warning. A key that no run has is an error if `strict` is set
    and the store has runs, and otherwise a warning too. `respell` is for a filter that a person
    typed and whose result they read. A budget must never apply to another user.
    """
    terms = parse_where(where)
    terms, respellings = with_stored_spellings(query, terms) if respell else (terms, ())
    warnings, agent_versions = [], []
    for key, values in terms.items():
        for value in values if key != "status" else ():
            if _exists(query, "turns" if key == "agent" else "runs", key, value):
                continue
            if key == "version" and _exists(query, "turns", key, value):
                agent_versions.append(value)
            elif key in KEYS or key.removeprefix(TAG_PREFIX) in (tags := tag_names(query)):
                warnings.append(_unknown_value(query, key, value))
            elif strict and not query("select 1 from internal.runs limit 1", {}).is_empty():
                raise HoptraceError(_unknown_key(key, tags))
            else:
                warnings.append(_unknown_key(key, tags))
                break
    run_filter = Filter(
        tuple(terms.items()), tuple(warnings), tuple(agent_versions), respellings=respellings
    )
    return _choose_join(query, run_filter) if run_filter else run_filter


def _choose_join(query: Query, run_filter: Filter) -> Filter:
    """Join on start times if no two runs share one: they are much faster to compare than ids."""
    are_unique, recent_ns = query(
        f"""
        select count(distinct run_start_ns) = count(*), max(run_start_ns, {_SAMPLE_RUNS})[-1]
        from internal.runs
        """,
        {},
    ).row(0)
    recent = f"run_start_ns >= {recent_ns or 0}"
    matches_most = query(
        f"""
        select 2 * count(*) filter ({run_filter.of_runs(recent)}) > count(*)
        from internal.runs where {recent}
        """,
        run_filter.parameters,
    ).item()
    join_key = "run_start_ns" if are_unique else "run_id"
    return replace(run_filter, join_key=join_key, matches_most=matches_most)


def _exists(query: Query, table: str, key: str, value: str) -> bool:
    sql, parameters = _match(key, value, "value")
    return not query(f"select 1 from internal.{table} where {sql} limit 1", parameters).is_empty()


def tag_names(query: Query) -> list[str]:
    sql = "select distinct unnest(json_keys(tags)) from (select distinct tags from internal.runs)"
    return sorted(query(sql, {}).to_series())


def _unknown_key(key: str, tags: list[str]) -> str:
    tag = key.removeprefix(TAG_PREFIX)
    names = [*KEYS, *(TAG_PREFIX + name if name in KEYS else name for name in tags)]
    fix = _nearest(tag, names) or f"the keys are {_listed(names, len(KEYS) + _MAX_NAMES)}"
    return f"no run has a label or tag named {truncate(tag, _MAX_NAME_CHARS)!r}; {fix}"


def _unknown_value(query: Query, key: str, value: str) -> str:
    problem = f"no run has {truncate(f'{key}={value}', 2 * _MAX_NAME_CHARS)}"
    if key in KEYS and _exists(query, "runs", TAG_PREFIX + key, value):
        return f"{problem}; did you mean the tag, {TAG_PREFIX}{key}?"
    parameters = {"value": value[:_MAX_NAME_CHARS]}
    if key in KEYS:
        tables = {"agent": ["turns"], "version": ["runs", "turns"]}.get(key, ["runs"])
        source = " union ".join(f'select distinct "{key}" from internal.{t}' for t in tables)
    else:
        source = "select distinct tags ->> $key from (select distinct tags from internal.runs)"
        parameters["key"] = _pointer(key.removeprefix(TAG_PREFIX))
    rows = query(
        f"""
        from ({source}) known (name) where name is not null
        order by jaro_winkler_similarity(lower(name), lower($value)) desc, name
        limit {_MAX_CANDIDATES}
        """,
        parameters,
    )
    if not (names := rows["name"].to_list()):
        return f"{problem}, or any other {key}"
    return f"{problem}; {_nearest(value, names) or f'the values are {_listed(sorted(names))}'}"


def _nearest(name: str, names: list[str]) -> str | None:
    """Suggest the names that look like this one, or that begin as it does: prod and production."""
    name = name.casefold()[:_MAX_NAME_CHARS]
    by_casefold = {each.casefold()[:_MAX_NAME_CHARS]: each for each in names if each}
    close = get_close_matches(name, by_casefold, 3, 0.7)
    close += [each for each in by_casefold if each.startswith(name) or name.startswith(each)]
    shown = [repr(truncate(by_casefold[each], _MAX_NAME_CHARS)) for each in dict.fromkeys(close)]
    return f"did you mean {' or '.join(shown[:3])}?" if shown else None


def _listed(names: list[str], limit: int = _MAX_NAMES) -> str:
    shown = ", ".join(truncate(name, _MAX_NAME_CHARS) for name in names[:limit])
    return shown + (" and more" if len(names) > limit else "")

"""Finding runs: filters, one page of what they match, and the values to filter by."""

from dataclasses import dataclass, fields
from typing import Any

import polars as pl

from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.scope import Scope
from hoptrace_analysis.reports.summary.agent_details import scope_of_runs
from hoptrace_analysis.views import VIEWS

ORDERS = {
    "newest": "run_start_ns desc",
    "oldest": "run_start_ns",
    "dearest": "cost_usd desc nulls last, run_start_ns desc",
    "slowest": "duration_ns desc, run_start_ns desc",
}
ANY_FINDING = "any"
_SUGGESTIONS = 50
_RECENT_RUNS = 20_000


@dataclass(frozen=True, slots=True)
class Filters:
    """A run must match all that are given."""

    status: str | None = None
    # With `finding`, the agent that the finding is against.
    agent: str | None = None
    finding: str | None = None
    session: str | None = None
    user: str | None = None
    version: str | None = None
    tag: str | None = None  # A name, or name=value.
    text: str | None = None
    # Whether to look for the text in every span too, which reads them all.
    content: str | None = None


FILTERS = tuple(field.name for field in fields(Filters))


def matching(scope: Scope, filters: Filters) -> Scope:
    """A condition on `internal.runs`."""
    tests = [scope.where]
    given: dict[str, Any] = {}

    def having(table: str, test: str) -> str:
        return f"run_id in (select run_id from internal.{table} where {scope.where} and {test})"

    for name in ("status", "session", "user", "version"):
        if value := getattr(filters, name):
            tests.append(f'"{name}" = ${name}')
            given[name] = value
    about = []
    if filters.agent:
        about.append("agent = $agent")
        given["agent"] = filters.agent
    if filters.finding and filters.finding != ANY_FINDING:
        about.append("kind = $finding")
        given["finding"] = filters.finding
    if filters.agent or filters.finding:
        tests.append(
            having("findings" if filters.finding else "turns", " and ".join(about) or "true")
        )
    if filters.tag:
        name, has_value, value = filters.tag.partition("=")
        tests.append(f"(tags ->> $tag) {'= $value' if has_value else 'is not null'}")
        given["tag"] = "/" + name.replace("~", "~0").replace("/", "~1")
        given |= {"value": value} if has_value else {}
    if filters.text:
        places = [
            _holds("name", "session", '"user"', "tags"),
            having("traces", "starts_with(trace_id, lower($text))"),
            having("findings", _holds("summary")),
        ]
        if filters.content:
            spans = f"from internal.spans where {_holds('name', 'attributes', 'events')}"
            places.append(having("traces", f"trace_id in (select trace_id {spans})"))
        tests.append(f"({' or '.join(places)})")
        given["text"] = filters.text
    return Scope(" and ".join(tests), scope.parameters | given)


def _holds(*columns: str) -> str:
    return f"({' or '.join(f'contains(lower({name}), lower($text))' for name in columns)})"


def page(query: Query, matched: Scope, order: str, offset: int, limit: int) -> pl.DataFrame:
    """The columns of `runs`, and each run's agents, gravest finding and scores."""
    chosen = query(
        f"""
        select run_id, run_start_ns from internal.runs where {matched.where}
        order by {ORDERS[order]}, run_id limit $limit offset $offset
        """,
        matched.parameters | {"limit": limit, "offset": offset},
    )
    picked = scope_of_runs(chosen)
    details = query(
        f"""
        from ({VIEWS["runs"]} where {picked.where})
        left join (
            select run_id, list(agent order by first_ns, agent) as agents from (
                select run_id, agent, min(start_ns) as first_ns from internal.turns
                where {picked.where} and turn_id is not null group by all
            ) group by run_id
        ) using (run_id)
        left join (
            select run_id, count(*) as findings, arg_min(kind, rank) as finding,
                arg_min(summary, rank) as summary, bool_or(fails_run) as is_fatal
            from internal.findings where {picked.where} group by run_id
        ) using (run_id)
        left join (
            select run_id,
                list({{name: name, value: value}} order by agent nulls first, name) as scores
            from internal.booked_scores where {picked.where} and value is not null group by run_id
        ) using (run_id)
        """,
        picked.parameters,
    )
    return chosen.select("run_id").join(details, "run_id", maintain_order="left")


def choices(query: Query, scope: Scope) -> dict[str, list[str]]:
    """Every kind of finding, and the commonest values of the other filters in recent runs."""
    found = query(
        f"""
        with recent as materialized (
            select session, "user", version, tags from internal.runs where {scope.where}
            order by run_start_ns desc limit {_RECENT_RUNS}
        ), seen (filter, value) as (
            select distinct 'finding', kind from internal.findings where {scope.where}
            union all select 'session', session from recent
            union all select 'user', "user" from recent
            union all select 'version', version from recent
            union all select 'tag', tag.key || '=' || tag.value from (
                select unnest(map_entries(tags::json::map(varchar, varchar))) as tag from recent
            )
        )
        select filter, list(value order by runs desc, value)[:{_SUGGESTIONS}]
        from (select *, count(*) as runs from seen where value is not null group by all)
        group by filter
        """,
        scope.parameters,
    )
    return {name: sorted(values) for name, values in found.iter_rows()}

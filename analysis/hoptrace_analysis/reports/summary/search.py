"""Queries for lists of runs: filtering runs, paging through them, and suggesting filter values."""

from dataclasses import dataclass, fields
from typing import Any

import polars as pl

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.facts.views import VIEWS
from hoptrace_analysis.reports import Query, totals
from hoptrace_analysis.reports.filters import KEYS, TAG_PREFIX
from hoptrace_analysis.reports.scope import Scope
from hoptrace_analysis.reports.search.matches import TextSearch
from hoptrace_analysis.reports.summary.agent_details import scope_of_runs

ORDERS = {
    "newest": "run_start_ns desc",
    "oldest": "run_start_ns",
    "cost": "cost_usd desc nulls last, run_start_ns desc",
    "slowest": "duration_ns desc, run_start_ns desc",
}
ANY_FINDING = "any"
_MAX_SUGGESTIONS = 50
_RECENT_RUNS = 5_000


@dataclass(frozen=True, slots=True)
class Filters:
    """Filters on runs. A run must match every filter that is set."""

    status: str | None = None
    # If `finding` is set too, this is the agent that the finding is attributed to.
    agent: str | None = None
    finding: str | None = None
    session: str | None = None
    user: str | None = None
    version: str | None = None
    tag: str | None = None  # A name, or name=value.
    text: str | None = None
    # If set, `text` is also searched for in the spans, which means reading all of them.
    content: str | bool | None = None

    @property
    def text_search(self) -> TextSearch | None:
        return TextSearch.parse(self.text, bool(self.content))


FILTERS = tuple(field.name for field in fields(Filters))


def text_filter(text: str | None, content: bool, other_traces: bool = False) -> Filters:
    """Check the arguments of a search by a command or a program."""
    filters = Filters(text=text, content=content)
    # An unset variable in a script must not select every run.
    if (text is not None or content) and not filters.text_search:
        raise HoptraceError("there is no text to search for; give a word or a phrase")
    if text is not None and other_traces:
        raise HoptraceError("a search by text covers only runs, and not the other traces")
    return filters


def apply_filters(query: Query, scope: Scope, filters: Filters) -> Scope:
    """Add the filters to a scope. The result works only on `internal.runs`."""
    conditions = [scope.of_runs]
    parameters: dict[str, Any] = {}
    period = scope.unfiltered if scope.filter else scope.where

    def has_row_in(table: str, condition: str) -> str:
        return f"run_id in (select run_id from internal.{table} where {period} and {condition})"

    for name in ("status", "session", "user", "version"):
        if value := getattr(filters, name):
            conditions.append(f'"{name}" = ${name}')
            parameters[name] = value
    row_conditions = []
    if filters.agent:
        row_conditions.append("agent = $agent")
        parameters["agent"] = filters.agent
    if filters.finding and filters.finding != ANY_FINDING:
        row_conditions.append("kind = $finding")
        parameters["finding"] = filters.finding
    if filters.agent or filters.finding:
        conditions.append(
            has_row_in(
                "findings" if filters.finding else "turns", " and ".join(row_conditions) or "true"
            )
        )
    if filters.tag:
        name, has_value, value = filters.tag.partition("=")
        conditions.append(f"(tags ->> $tag) {'= $value' if has_value else 'is not null'}")
        parameters["tag"] = "/" + name.replace("~", "~0").replace("/", "~1")
        parameters |= {"value": value} if has_value else {}
    matched = Scope(" and ".join(conditions), scope.parameters | parameters)
    return text.narrow(query, matched, period) if (text := filters.text_search) else matched


def list_runs(query: Query, matched: Scope, filters: Filters, limit: int | None) -> pl.DataFrame:
    """Return the newest rows of `runs`. After a search by text, each has the words found."""
    runs = totals.runs(query, matched, limit)
    return text.with_matches(query, runs) if (text := filters.text_search) else runs


def page_of_runs(query: Query, matched: Scope, order: str, offset: int, limit: int) -> pl.DataFrame:
    """Return one page of `runs`, with each run's agents, most severe finding and scores added."""
    page_runs = query(
        f"""
        select run_id, run_start_ns from internal.runs where {matched.where}
        order by {ORDERS[order]}, run_id limit $limit offset $offset
        """,
        matched.parameters | {"limit": limit, "offset": offset},
    )
    page_scope = scope_of_runs(page_runs)
    details = query(
        f"""
        from ({VIEWS["runs"]} where {page_scope.where})
        left join (
            select run_id, list(agent order by first_ns, agent) as agents from (
                select run_id, agent, min(start_ns) as first_ns from internal.turns
                where {page_scope.where} and turn_id is not null group by all
            ) group by run_id
        ) using (run_id)
        left join (
            select run_id, count(*) as findings, arg_min(kind, rank) as finding,
                arg_min(summary, rank) as summary, bool_or(fails_run) as is_fatal
            from internal.findings where {page_scope.where} group by run_id
        ) using (run_id)
        left join (
            select run_id,
                list({{name: name, value: value}} order by agent nulls first, name) as scores
            from internal.resolved_scores where {page_scope.where} and value is not null
            group by run_id
        ) using (run_id)
        """,
        page_scope.parameters,
    )
    return page_runs.select("run_id").join(details, "run_id", maintain_order="left")


def finding_kinds(query: Query, scope: Scope) -> list[str]:
    sql = f"select distinct kind from internal.findings where {scope.where} order by 1"
    return query(sql, scope.parameters)["kind"].to_list()


def filter_choices(query: Query) -> dict[str, list[str]]:
    """Return values to suggest for a filter's keys, and for `tag` as `name=value`.

    These are the latest services, environments and versions, and the most common sessions, users
    and tags in recent runs.
    """
    rows = query(
        f"""
        with recent as materialized (
            select session, "user", tags from internal.runs
            order by run_start_ns desc limit {_RECENT_RUNS}
        ), deployed as (
            select service, environment, version, max(run_start_ns) as latest
            from internal.runs group by all
        ), tagged as (
            select unnest(map_entries(tags::json::map(varchar, varchar))) as tag, runs
            from (select tags, count(*) as runs from recent group by all)
        ), seen (key, value, weight) as (
            select 'service', service, max(latest) from deployed group by all
            union all select 'environment', environment, max(latest) from deployed group by all
            union all select 'version', version, max(latest) from deployed group by all
            union all select 'session', session, count(*) from recent group by all
            union all select 'user', "user", count(*) from recent group by all
            union all select 'tag',
                if(list_contains($keys, tag.key), '{TAG_PREFIX}', '')
                    || tag.key || '=' || tag.value,
                sum(runs)::bigint
            from tagged where tag.key not in ('version', 'environment') and tag.value <> ''
            group by all
        )
        select key, list(value order by weight desc, value)[:{_MAX_SUGGESTIONS}]
        from seen where value <> '' group by key
        """,
        {"keys": list(KEYS)},
    )
    return {name: sorted(values) for name, values in rows.iter_rows()}

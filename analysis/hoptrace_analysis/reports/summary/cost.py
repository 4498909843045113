"""Cost grouped by agent, model, tag and so on. Every grouping adds up to the same total."""

from collections.abc import Iterable, Sequence
from datetime import UTC, tzinfo

import polars as pl

from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.scope import Scope
from hoptrace_analysis.reports.summary.cost_groupings import Groupings, resolve_groupings
from hoptrace_analysis.reports.time_zones import local_time_sql

_TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
FIGURE_COLUMNS = (
    "cost_usd",
    "unpriced_calls",
    "model_calls",
    "tool_calls",
    *_TOKENS,
    "emitter_cost_usd",
    "calls_without_input",
    "calls_without_output",
)
_IS_MODEL = "c.kind = 'model'"
_IS_UNPRICED = f"{_IS_MODEL} and (c.cost_usd is null or c.is_partial)"


def cost(query: Query, scope: Scope, by: str | Iterable[str], zone: tzinfo = UTC) -> pl.DataFrame:
    """Return a row for each group, most expensive first within each day, week or month."""
    return grouped_cost(query, scope, resolve_groupings(query, by, FIGURE_COLUMNS), zone)


def grouped_cost(query: Query, scope: Scope, groupings: Groupings, zone: tzinfo) -> pl.DataFrame:
    keys = groupings.keys(call_time_sql(query, scope, groupings, zone))
    return sort_groups(query_costs(query, scope, groupings, keys), groupings)


def total(query: Query, scope: Scope, figures: Sequence[str] = FIGURE_COLUMNS) -> pl.DataFrame:
    """Return the total as one row. A call that several handoffs share counts once."""
    return query_costs(query, scope, Groupings(), {}, figures)


def sort_groups(rows: pl.DataFrame, groupings: Groupings, *then: str) -> pl.DataFrame:
    """Sort by time, then by cost and the figures in `then`, highest first, then by name."""
    times, amounts = groupings.time_columns, ["cost_usd", *then]
    names = [column for column in groupings.columns if column not in times]
    descending = [False] * len(times) + [True] * len(amounts) + [False] * len(names)
    # By position, because Polars reads a name such as `*` as a pattern.
    order = [pl.nth(rows.columns.index(name)) for name in (*times, *amounts, *names)]
    return rows.sort(order, descending=descending, nulls_last=True)


def call_time_sql(query: Query, scope: Scope, groupings: Groupings, zone: tzinfo) -> str:
    """SQL for the local time at which the call `c` started."""
    first_ns = last_ns = 0
    if groupings.time_columns and zone is not UTC:
        extent = f"select min(start_ns), max(start_ns) from internal.calls where {scope.where}"
        first_ns, last_ns = query(extent, scope.parameters).row(0)
    return local_time_sql("c.start_ns", zone, first_ns or 0, last_ns or 0)


def query_costs(
    query: Query,
    scope: Scope,
    groupings: Groupings,
    keys: dict[str, str],
    figures: Sequence[str] = FIGURE_COLUMNS,
) -> pl.DataFrame:
    """Return the figures for each value of `keys`, which has the SQL for each column's name."""
    payer = ", unnest(coalesce(payers, [null])) as payer" if groupings.has_handoffs else ""
    figure_sql = _figure_sql(groupings.has_handoffs)
    selected = [*keys.values(), *(figure_sql[name] for name in figures)]
    join_runs = f"""
        join (
            select run_id, {", ".join(groupings.run_labels)} from internal.runs
            where {scope.of_runs}
        ) r using (run_id)
    """
    join_turns = f"""
        left join (
            select distinct run_id, turn_id from internal.turns
            where cache_read_tokens is null and {scope.where}
        ) no_cache_counts on no_cache_counts.run_id = c.run_id
            and no_cache_counts.turn_id is not distinct from c.turn_id
    """
    frame = query(
        f"""
        select {", ".join(f"{sql} as column{n}" for n, sql in enumerate(selected))}
        from (select * {payer} from internal.calls where {scope.of_agents("agent")}) c
        {join_runs if groupings.run_labels else ""}
        {join_turns if "cache_read_tokens" in figures else ""}
        group by all
        """,
        scope.parameters | groupings.parameters,
    )
    frame.columns = [*keys, *figures]
    return frame


def _figure_sql(is_shared: bool) -> dict[str, str]:
    share = "coalesce(c.payer.share, 1)" if is_shared else "1"
    known_usd = f"coalesce(sum(c.cost_usd * {share}), 0)"
    unpriced = f"count(*) filter ({_IS_UNPRICED})"

    def token_sum(column: str) -> str:
        is_counted = f"c.{column} is not null"
        # A missing cache count is zero, unless the turn's cache counts are unknown.
        if column.startswith("cache"):
            is_counted += " or (c.input_tokens is not null and no_cache_counts.run_id is null)"
        summed = f"coalesce(sum(c.{column} * {share}), 0)"
        is_known = f"bool_or({is_counted}) or count(*) filter ({_IS_MODEL}) = 0"
        return f"if({is_known}, {summed}, null)::{'double' if is_shared else 'bigint'}"

    return {
        # Free calls beside unpriced ones do not make a group free.
        "cost_usd": f"internal.usd(if({known_usd} = 0 and {unpriced} > 0, null, {known_usd}))",
        "unpriced_calls": unpriced,
        "model_calls": f"count(*) filter ({_IS_MODEL})",
        "tool_calls": "count(*) filter (c.kind = 'tool')",
        **{column: token_sum(column) for column in _TOKENS},
        "emitter_cost_usd": f"""internal.usd(coalesce(
            sum(c.cost_usd * {share}) filter ({_IS_MODEL} and c.price_source = 'emitter'), 0
        ))""",
        "calls_without_input": f"count(*) filter ({_IS_MODEL} and c.input_tokens is null)",
        "calls_without_output": f"count(*) filter ({_IS_MODEL} and c.output_tokens is null)",
    }

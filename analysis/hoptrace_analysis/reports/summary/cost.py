"""Cost grouped by agent, model, tag and so on. Every grouping adds up to the same total."""

from collections.abc import Iterable
from dataclasses import replace
from difflib import get_close_matches

import polars as pl

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.filters import tag_names
from hoptrace_analysis.reports.scope import Scope

_TAG_PREFIX = "tag:"
# The columns that each grouping adds. Only these expressions are put into SQL. A tag's name comes
# from the user, so it is passed as a parameter.
_GROUPINGS = {
    "agent": {"agent": "c.agent"},
    "model": {"model": "if(c.kind = 'model', coalesce(c.name, '(unknown)'), null)"},
    "handoff": {name: f"c.payer.{name}" for name in ("sender", "receiver", "channel")},
    "tool": {"tool": "if(c.kind = 'tool', coalesce(c.name, '(unknown)'), null)"},
    "day": {"day": "make_timestamp(c.start_ns // 1000)::date"},
    "session": {"session": "r.session"},
    "user": {"user": 'r."user"'},
    "version": {"version": "c.version"},
}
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
_RESERVED_NAMES = {*FIGURE_COLUMNS, *_GROUPINGS, *_GROUPINGS["handoff"]}
_IS_MODEL = "c.kind = 'model'"
_IS_UNPRICED = f"{_IS_MODEL} and (c.cost_usd is null or c.is_partial)"


def cost(query: Query, scope: Scope, by: str | Iterable[str]) -> pl.DataFrame:
    """Return a row for each group, most expensive first (within each day, if grouped by day)."""
    names = [
        name.strip() for item in ([by] if isinstance(by, str) else by) for name in item.split(",")
    ]
    if not names or not all(names):
        raise HoptraceError(f"nothing to group by; give {', '.join(_GROUPINGS)} or a tag's name")
    keys: dict[str, str] = {}
    tags: list[str] = []
    for name in names:
        if name in _GROUPINGS:
            keys |= _GROUPINGS[name]
        elif (tag := _resolve_tag(query, name)) not in tags:
            column = (
                _TAG_PREFIX + tag if tag in _RESERVED_NAMES or tag.startswith(_TAG_PREFIX) else tag
            )
            keys[column] = f"(r.tags ->> $tag{len(tags)})"
            tags.append(tag)
    # Pass tag names as JSON pointers, in which every special character can be escaped.
    pointers = {
        f"tag{n}": "/" + tag.replace("~", "~0").replace("/", "~1") for n, tag in enumerate(tags)
    }
    return _query_costs(query, replace(scope, parameters=scope.parameters | pointers), keys)


def total(query: Query, scope: Scope) -> pl.DataFrame:
    """Return the total as one row. A call that several handoffs share counts once."""
    return _query_costs(query, scope, {})


def _resolve_tag(query: Query, name: str) -> str:
    """Return the tag that a grouping names.

    Without the `tag:` prefix, some run must have the tag. Otherwise a mistyped grouping would be
    accepted as one.
    """
    if name.startswith(_TAG_PREFIX):
        return name.removeprefix(_TAG_PREFIX)
    tags = tag_names(query)
    if name in tags or query("select 1 from internal.runs limit 1", {}).is_empty():
        return name
    choices = [*_GROUPINGS, *tags]
    matches = get_close_matches(name.lower(), choices, 1)
    fix = f"did you mean {matches[0]!r}?" if matches else f"choose from {', '.join(choices[:30])}"
    raise HoptraceError(f"cannot group by {name!r}: it is neither a grouping nor a tag; {fix}")


def _query_costs(query: Query, scope: Scope, keys: dict[str, str]) -> pl.DataFrame:
    is_shared = "sender" in keys
    payer = ", unnest(coalesce(payers, [null])) as payer" if is_shared else ""
    share = "coalesce(c.payer.share, 1)" if is_shared else "1"

    join_runs = f"join (from internal.runs where {scope.of_runs}) r using (run_id)"
    needs_runs = any(key.lstrip("(").startswith("r.") for key in keys.values())

    def sum_if_known(column: str, is_unknown: str) -> str:
        return f"coalesce(sum(c.{column} * {share}), if(bool_or({is_unknown}), null, 0))"

    def token_sum(column: str) -> str:
        is_counted = f"c.{column} is not null"
        # A missing cache count is zero, unless the turn's cache counts are unknown.
        if column.startswith("cache"):
            is_counted += " or (c.input_tokens is not null and no_cache_counts.run_id is null)"
        summed = f"coalesce(sum(c.{column} * {share}), 0)"
        is_known = f"bool_or({is_counted}) or count(*) filter ({_IS_MODEL}) = 0"
        return f"if({is_known}, {summed}, null)::{'double' if is_shared else 'bigint'} as {column}"

    selected = "".join(f"{key} as key{n}, " for n, key in enumerate(keys.values()))
    by_day = [f"key{n}" for n, name in enumerate(keys) if name == "day"]
    order = [*by_day, "usd desc nulls last", *(f"key{n}" for n in range(len(keys)))]
    frame = query(
        f"""
        select {selected}
            internal.usd({sum_if_known("cost_usd", _IS_UNPRICED)}) as usd,
            count(*) filter ({_IS_UNPRICED}) as unpriced_calls,
            count(*) filter ({_IS_MODEL}) as model_calls,
            count(*) filter (c.kind = 'tool') as tool_calls,
            {", ".join(map(token_sum, _TOKENS))},
            internal.usd(coalesce(
                sum(c.cost_usd * {share}) filter ({_IS_MODEL} and c.price_source = 'emitter'), 0
            )) as emitter_cost_usd,
            count(*) filter ({_IS_MODEL} and c.input_tokens is null) as calls_without_input,
            count(*) filter ({_IS_MODEL} and c.output_tokens is null) as calls_without_output
        from (select * {payer} from internal.calls where {scope.of_agents("agent")}) c
        {join_runs if needs_runs else ""}
        left join (
            select distinct run_id, turn_id from internal.turns
            where cache_read_tokens is null and {scope.where}
        ) no_cache_counts on no_cache_counts.run_id = c.run_id
            and no_cache_counts.turn_id is not distinct from c.turn_id
        group by all order by {", ".join(order)}
        """,
        scope.parameters,
    )
    frame.columns = [*keys, *FIGURE_COLUMNS]
    return frame

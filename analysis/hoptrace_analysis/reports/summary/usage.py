"""Totals for monitoring, of all time and of the last hour, in a bounded number of rows."""

from collections.abc import Iterator

import polars as pl

from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.periods import HOUR, MAX_CLOCK_SKEW_NS

LAST_HOUR = "last_hour_"
OTHER = "(other)"
MAX_ROWS = 100
_MAX_LABEL_CHARS = 120
_TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens")
_CALLS = {
    "cost_usd": "cost_usd",
    "unpriced_calls": "(kind = 'model' and (cost_usd is null or is_partial))::int",
    "model_calls": "(kind = 'model')::int",
    **{name: name for name in _TOKENS},
}


def usage(query: Query, now_ns: int) -> Iterator[tuple[list[str], pl.DataFrame]]:
    """Yield tables of sums, each with the names of its label columns. An unknown sum is null."""

    def sums(source: str, labels: str, time: str, columns: dict[str, str]) -> str:
        totals = (f"sum({sql})::double as {name}" for name, sql in columns.items())
        is_recent = f"{time} between {now_ns - HOUR} and {now_ns + MAX_CLOCK_SKEW_NS}"
        return f"""
            select {labels}, false as is_recent, {(listed := ", ".join(totals))}
            from {source} group by all
            union all select {labels}, true, {listed} from {source} and {is_recent} group by all
        """

    # A tool that has a cost is spending too, though it has no model.
    calls = "internal.calls where (kind = 'model' or cost_usd is not null)"
    failed = "internal.failed_calls where true"
    turns = {"turns": "(turn_id is not null)::int", "failed_turns": "(errors > 0)::int"}
    by_model = f"""
        ({sums(calls, "agent, if(kind = 'model', name, '(tools)') as model", "start_ns", _CALLS)})
        union all by name ({sums(failed, "agent, model", "start_ns", {"failed_model_calls": "1"})})
    """
    by_agent = sums("internal.turns where true", "agent", "start_ns + duration_ns", turns)
    by_status = sums("internal.runs where true", "status", "run_start_ns", {"runs": "1"})
    for labels, sql, columns in (
        (["agent", "model"], by_model, [*_CALLS, "failed_model_calls"]),
        (["agent"], by_agent, list(turns)),
        (["status"], by_status, ["runs"]),
    ):
        yield labels, query(_largest(sql, labels, columns), {})


def _largest(sql: str, labels: list[str], columns: list[str]) -> str:
    """Keep the rows that are largest by the first columns, and add the rest up as `(other)`."""
    names = ", ".join(labels)
    cut = (f"left(coalesce({x}, '(unknown)'), {_MAX_LABEL_CHARS}) as {x}" for x in labels)
    order = (f"sum({name}) filter (not is_recent) desc nulls last" for name in columns)
    kept = (f"if(rank <= {MAX_ROWS}, {x}, '{OTHER}') as {x}" for x in labels)
    sums = []
    for prefix, rows in (("", "not is_recent"), (LAST_HOUR, "is_recent")):
        for name in columns:
            total = f"internal.usd(sum({name}) filter ({rows}))"
            # Only a model call can have an unknown cost or count. With none, the sum is zero.
            is_unknown = f"sum(model_calls) filter ({rows}) > 0" if name in _CALLS else "false"
            sums.append(f"coalesce({total}, if({is_unknown}, null, 0)) as {prefix}{name}")
    return f"""
        with parts as materialized (select * replace ({", ".join(cut)}) from ({sql})),
        ranks as (
            select {names}, row_number() over (order by {", ".join(order)}, {names}) as rank
            from parts group by {names}
        )
        select {names}, {", ".join(sums)} from (
            select * replace ({", ".join(kept)}) from parts join ranks using ({names})
        ) group by {names} order by {names}
    """

"""Messages in order, with replies threaded."""

from collections import defaultdict

import polars as pl

from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.scope import Scope


def messages(query: Query, scope: Scope, task: str | None, agent: str | None) -> pl.DataFrame:
    """Each reply follows what it answers, one `depth` deeper."""
    found = query(
        f"""
        with wanted as (
            select * exclude (run_start_ns) from internal.booked_messages where {scope.where}
        )
        from wanted
        where ($task::varchar is null or task_id = $task
                or reply_to in (select message_id from wanted where task_id = $task))
            and ($agent::varchar is null or $agent in (sender, addressee)
                or list_contains(receivers, $agent))
        order by sent_at, span_id
        """,
        scope.parameters | {"task": task, "agent": agent},
    )
    latest: dict[object, int] = {}
    replies: dict[int | None, list[int]] = defaultdict(list)
    for index, (run_id, message_id, reply_to) in enumerate(
        found.select("run_id", "message_id", "reply_to").iter_rows()
    ):
        # Ids such as "1" come again in every run.
        replies[latest.get((run_id, reply_to), latest.get(reply_to))].append(index)
        if message_id is not None:
            latest[run_id, message_id] = latest[message_id] = index
    order, depths = [], []
    stack = [(index, 0) for index in reversed(replies[None])]
    while stack:
        index, depth = stack.pop()
        order.append(index)
        depths.append(depth)
        stack += ((reply, depth + 1) for reply in reversed(replies[index]))
    return found[pl.Series(order, dtype=pl.UInt32)].with_columns(
        depth=pl.Series(depths, dtype=pl.Int64)
    )

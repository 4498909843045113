"""Lists messages in order, with replies threaded."""

from collections import defaultdict

import polars as pl

from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.scope import Scope


def messages(query: Query, scope: Scope, task: str | None, agent: str | None) -> pl.DataFrame:
    """Return a row for each message. A reply follows its parent, with `depth` one higher."""
    rows = query(
        f"""
        with in_scope as (
            select * exclude (run_start_ns, in_finished_run)
            from internal.resolved_messages where {scope.where}
        )
        from in_scope
        where ($task::varchar is null or task_id = $task
                or reply_to in (select message_id from in_scope where task_id = $task))
            and ($agent::varchar is null or $agent in (sender, addressee)
                or list_contains(receivers, $agent))
            and ($agents::varchar[] = []
                or list_has_any($agents::varchar[], list_concat([sender, addressee], receivers)))
        order by sent_at, span_id
        """,
        scope.parameters | {"task": task, "agent": agent, "agents": list(scope.filter.agents)},
    )
    latest_index: dict[object, int] = {}
    replies: dict[int | None, list[int]] = defaultdict(list)
    for index, (run_id, message_id, reply_to) in enumerate(
        rows.select("run_id", "message_id", "reply_to").iter_rows()
    ):
        # Ids such as "1" recur in every run, so look for the parent in the same run first.
        replies[latest_index.get((run_id, reply_to), latest_index.get(reply_to))].append(index)
        if message_id is not None:
            latest_index[run_id, message_id] = latest_index[message_id] = index
    order, depths = [], []
    stack = [(index, 0) for index in reversed(replies[None])]
    while stack:
        index, depth = stack.pop()
        order.append(index)
        depths.append(depth)
        stack += ((reply, depth + 1) for reply in reversed(replies[index]))
    return rows[pl.Series(order, dtype=pl.UInt32)].with_columns(
        depth=pl.Series(depths, dtype=pl.Int64)
    )

"""What handoffs carry, by example, and the messages that nobody has taken."""

from typing import Any

import polars as pl

from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.run import turn_table
from hoptrace_analysis.reports.run.load_run import load_run
from hoptrace_analysis.reports.scope import Scope
from hoptrace_analysis.reports.summary.agent_details import scope_of_runs

Route = tuple[str, str, str]  # Sender, receiver and channel.
# A payload is read from its run's spans, and a larger run would hold the report up.
_MOST_SPANS = 3000
_MOST_EXAMPLES = 3
_KINDS = {
    "latest": ("true", "run_start_ns desc"),
    "latest that failed": ("failed", "run_start_ns desc"),
    "largest": ("payload_bytes > 0", "payload_bytes desc"),
    "longest wait": ("wait_ns > 0", "wait_ns desc"),
    "first": ("true", "run_start_ns"),
}
_EXAMPLE = {
    **dict.fromkeys(("why", "run_id", "span_id", "payload"), pl.String),
    **dict.fromkeys(("run_start_ns", "sent_ns", "wait_ns", "payload_bytes"), pl.Int64),
}


def examples(query: Query, scope: Scope, route: Route) -> pl.DataFrame:
    """A few that differ: the latest, the latest that failed, the largest and so on."""
    rows: dict[object, dict[str, Any]] = {}
    for why, (test, order) in _KINDS.items():
        is_blank = any(row["payload"] is None for row in rows.values())
        if len(rows) == _MOST_EXAMPLES or is_blank:  # Where content is off, one says so.
            break
        found = query(
            f"""
            select run_id, run_start_ns, from_span_id as source, to_span_id as target, sent_ns,
                wait_ns, payload_bytes
            from internal.handoffs where {scope.where} and {test}
                and sender = $sender and receiver = $receiver and channel = $channel
            order by {order} limit 1
            """,
            scope.parameters | dict(zip(("sender", "receiver", "channel"), route, strict=True)),
        )
        for row in found.iter_rows(named=True):
            if (key := (row["source"], row["target"])) not in rows:
                span_id, payload = _payload(query, row, route[2])
                rows[key] = row | {"why": why, "span_id": span_id, "payload": payload}
    return turn_table.frame(list(rows.values()), _EXAMPLE)


def _payload(query: Query, row: dict[str, Any], channel: str) -> tuple[str, str | None]:
    """The step to open for it, and its text."""
    one = scope_of_runs(pl.DataFrame([row]))
    span_id = row["target"] or row["source"]
    spans, preview = query(
        f"""
        select (select max(spans) from internal.runs where {one.where}),
            (select max(preview) from internal.messages where {one.where} and span_id = $source)
        """,
        one.parameters | {"source": row["source"] or ""},
    ).row(0)
    if preview and len(preview.encode()) == row["payload_bytes"]:
        return row["source"], preview
    if (spans or 0) > _MOST_SPANS:
        return span_id, preview
    case = load_run(query, row["run_id"])
    for handoff in case.run.handoffs:
        source = handoff.source_ref and handoff.source_ref[1]
        target = handoff.target and handoff.target.span.span_id
        if (source, target, handoff.channel) == (row["source"], row["target"], channel):
            step = handoff.payload_step or handoff.source
            return step.span.span_id if step else span_id, turn_table.payload_of(case, handoff)
    return span_id, preview


def pending(query: Query, scope: Scope, limit: int) -> pl.DataFrame:
    """Oldest first."""
    oldest = query(
        f"""
        select run_id, run_start_ns, sender, receiver, from_span_id as span_id, sent_ns
        from internal.booked_handoffs where {scope.where} and status = 'pending'
        order by sent_ns, span_id limit $limit
        """,
        scope.parameters | {"limit": limit},
    )
    picked = scope_of_runs(oldest)
    previews = query(
        f"""
        select span_id, preview from internal.messages
        where {picked.where} and list_contains($spans::varchar[], span_id)
        """,
        picked.parameters | {"spans": oldest["span_id"].to_list()},
    )
    return oldest.join(previews.unique("span_id"), "span_id", "left", maintain_order="left")

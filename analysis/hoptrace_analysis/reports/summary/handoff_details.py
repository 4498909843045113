"""Queries for the handoffs page: example payloads, and messages that are still pending."""

from typing import Any

import polars as pl

from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.frames import build_frame
from hoptrace_analysis.reports.run import turn_content
from hoptrace_analysis.reports.run.load_run import load_run
from hoptrace_analysis.reports.scope import Scope
from hoptrace_analysis.reports.summary.agent_details import scope_of_runs

Route = tuple[str, str, str]  # Sender, receiver and channel.
# Reading a payload means loading its run's spans, which is too slow for larger runs.
_MAX_SPANS = 3000
_MAX_EXAMPLES = 3
# For each kind of example: the SQL condition and order that find it.
_EXAMPLE_QUERIES = {
    "latest": ("true", "run_start_ns desc"),
    "latest that failed": ("failed", "run_start_ns desc"),
    "largest": ("payload_bytes > 0", "payload_bytes desc"),
    "longest wait": ("wait_ns > 0", "wait_ns desc"),
    "first": ("true", "run_start_ns"),
}
_EXAMPLE_COLUMNS = {
    **dict.fromkeys(("why", "run_id", "span_id", "payload"), pl.String),
    **dict.fromkeys(("run_start_ns", "sent_ns", "wait_ns", "payload_bytes"), pl.Int64),
}


def examples(query: Query, scope: Scope, route: Route) -> pl.DataFrame:
    """Return a few distinct handoffs on a route: the latest, the latest failure and so on."""
    rows: dict[object, dict[str, Any]] = {}
    for reason, (condition, order) in _EXAMPLE_QUERIES.items():
        is_content_missing = any(row["payload"] is None for row in rows.values())
        # If content was not captured, one example is enough to show that.
        if len(rows) == _MAX_EXAMPLES or is_content_missing:
            break
        matches = query(
            f"""
            select run_id, run_start_ns, from_span_id as source, to_span_id as target, sent_ns,
                wait_ns, payload_bytes
            from internal.handoffs where {scope.where} and {condition}
                and sender = $sender and receiver = $receiver and channel = $channel
            order by {order} limit 1
            """,
            scope.parameters | dict(zip(("sender", "receiver", "channel"), route, strict=True)),
        )
        for row in matches.iter_rows(named=True):
            if (key := (row["source"], row["target"])) not in rows:
                span_id, payload = _load_payload(query, row, route[2])
                rows[key] = row | {"why": reason, "span_id": span_id, "payload": payload}
    return build_frame(list(rows.values()), _EXAMPLE_COLUMNS)


def _load_payload(query: Query, row: dict[str, Any], channel: str) -> tuple[str, str | None]:
    """Return the span id to link to for a handoff, and its payload."""
    run_scope = scope_of_runs(pl.DataFrame([row]))
    span_id = row["target"] or row["source"]
    span_count, preview = query(
        f"""
        select (select max(spans) from internal.runs where {run_scope.where}),
            (select max(preview) from internal.messages
                where {run_scope.where} and span_id = $source)
        """,
        run_scope.parameters | {"source": row["source"] or ""},
    ).row(0)
    if preview and len(preview.encode()) == row["payload_bytes"]:
        return row["source"], preview
    if (span_count or 0) > _MAX_SPANS:
        return span_id, preview
    loaded = load_run(query, row["run_id"])
    for handoff in loaded.run.handoffs:
        source = handoff.source_ref and handoff.source_ref[1]
        target = handoff.target and handoff.target.span.span_id
        if (source, target, handoff.channel) == (row["source"], row["target"], channel):
            step = handoff.payload_step or handoff.source
            return step.span.span_id if step else span_id, turn_content.payload_of(loaded, handoff)
    return span_id, preview


def pending(query: Query, scope: Scope, limit: int) -> pl.DataFrame:
    """Return the messages that have not been received yet, oldest first."""
    oldest = query(
        f"""
        select run_id, run_start_ns, sender, receiver, from_span_id as span_id, sent_ns
        from internal.resolved_handoffs
        where {scope.of_agents("sender", "receiver")} and status = 'pending'
        order by sent_ns, span_id limit $limit
        """,
        scope.parameters | {"limit": limit},
    )
    oldest_scope = scope_of_runs(oldest)
    previews = query(
        f"""
        select span_id, preview from internal.messages
        where {oldest_scope.where} and list_contains($spans::varchar[], span_id)
        """,
        oldest_scope.parameters | {"spans": oldest["span_id"].to_list()},
    )
    return oldest.join(previews.unique("span_id"), "span_id", "left", maintain_order="left")

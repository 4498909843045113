"""Queries for the handoffs page: its rows, example payloads, and messages that are pending."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import polars as pl

from hoptrace_analysis.content import turn_payloads
from hoptrace_analysis.reports import Query, totals
from hoptrace_analysis.reports.frames import build_frame
from hoptrace_analysis.reports.run import turn_content
from hoptrace_analysis.reports.run.load_run import LoadedRun, load_scoped_run
from hoptrace_analysis.reports.scope import Scope
from hoptrace_analysis.reports.summary.agent_details import scope_of_runs

ROUTE_COLUMNS = ("sender", "receiver", "channel")
# Reading a payload means loading its run's spans, which is too slow for larger runs.
_MAX_SPANS = 3000
_RECORDED = "lacks_payload is not true"
# For each kind of example: which handoffs qualify, and the figure of which it has the highest.
_EXAMPLES = {
    "latest": ("true", "run_start_ns"),
    "latest that failed": ("failed", "run_start_ns"),
    "longest wait": ("wait_ns > 0", "wait_ns"),
    "largest": ("payload_bytes > 0", "payload_bytes"),
    "latest that was recorded": (_RECORDED, "run_start_ns"),
    "first": (_RECORDED, "-run_start_ns"),
}
_EXAMPLE_COLUMNS = {
    "reasons": pl.List(pl.String),
    **dict.fromkeys(("run_id", "span_id", "payload"), pl.String),
    **dict.fromkeys(("run_start_ns", "sent_ns", "wait_ns", "payload_bytes"), pl.Int64),
    # Whether `payload` is only the sender's result, and whether the run was too large to read.
    **dict.fromkeys(("is_result", "is_unread"), pl.Boolean),
}


def routes(query: Query, scope: Scope) -> pl.DataFrame:
    """Return the handoffs report, with each row's mean payload and where to find its examples.

    One scan gives it all. Only the start of each example's run is kept, which is the cheapest key.
    """

    def start_of(condition: str, figure: str) -> str:
        highest = f"if({condition}, {figure}, null)"
        is_by_start = "run_start_ns" in figure  # Then `max` does, and is faster.
        return f"abs(max({highest}))" if is_by_start else f"arg_max(run_start_ns, {highest})"

    starts = (f'{start_of(*example)} as "{reason}"' for reason, example in _EXAMPLES.items())
    return totals.handoffs(query, scope, "avg(payload_bytes)::bigint as mean_bytes", *starts)


def examples(query: Query, scope: Scope, route: Mapping[str, Any]) -> pl.DataFrame:
    """Return a few distinct handoffs of a row of `routes`: the latest, the longest wait and so on.

    If the latest has no recorded payload, an older one that has is among them.
    """
    load = cache(lambda *run: load_scoped_run(query, _scope_of_run(*run)))
    rows: dict[object, dict[str, Any]] = {}
    for found in _find_examples(query, scope, route).iter_rows(named=True):
        reason, key = found["reason"], (found["run_id"], found["source"], found["target"])
        has_text = [row["payload"] is not None or row["is_unread"] for row in rows.values()]
        if (reason == "latest that was recorded" and any(has_text[:1])) or (
            reason == "first" and (key in rows or (any(has_text) and len(rows) > 1))
        ):
            continue
        if key not in rows:
            rows[key] = found | {"reasons": []} | _read_payload(found, route["channel"], load)
        rows[key]["reasons"].append(reason)
    return build_frame(list(rows.values()), _EXAMPLE_COLUMNS)


def _scope_of_run(run_id: str, start_ns: int) -> Scope:
    return Scope("run_id = $run and run_start_ns = $start", {"run": run_id, "start": start_ns})


def _find_examples(query: Query, scope: Scope, route: Mapping[str, Any]) -> pl.DataFrame:
    """Return one handoff for each kind of example that the route has, in the order of the kinds."""
    starts = {reason: int(route[reason]) for reason in _EXAMPLES if route[reason] is not None}
    in_runs = f"run_start_ns in ({', '.join(map(str, set(starts.values())))})"
    # Runs that started at the same moment may differ in whether they match the filter.
    matches = scope.filter.condition(in_runs) if scope.filter.join_key == "run_id" else "true"
    choices = (
        f"""arg_max(
            struct_pack(reason := '{reason}', handoff := h), ({figure}, sent_ns, target, source)
        ) filter (run_start_ns = {starts[reason]} and {condition})"""
        for reason, (condition, figure) in _EXAMPLES.items()
        if reason in starts
    )
    found = query(
        f"""
        select unnest([{", ".join(choices)}], recursive := true) from (
            select run_id, run_start_ns, from_span_id as source, to_span_id as target, sent_ns,
                wait_ns, payload_bytes, failed, lacks_payload
            from internal.handoffs where {in_runs} and {matches}
                and sender = $sender and receiver = $receiver and channel = $channel
        ) h
        """,
        {name: route[name] for name in ROUTE_COLUMNS}
        | (scope.filter.parameters if matches != "true" else {}),
    ).drop_nulls("reason")
    readable = found.filter(~pl.col("lacks_payload").fill_null(False))
    if readable.is_empty():
        return found.with_columns(spans=None, preview=None)
    runs = scope_of_runs(readable)
    details = query(
        f"""
        select run_id, span_id as source, spans, preview
        from (select unnest($ids::varchar[]) as run_id, unnest($sources::varchar[]) as span_id)
        join (select run_id, spans from internal.runs where {runs.where}) using (run_id)
        left join (
            select run_id, span_id, preview from internal.messages where {runs.where}
        ) using (run_id, span_id)
        """,
        runs.parameters | {"sources": readable["source"].to_list()},
    )
    key = ["run_id", "source"]
    return found.join(details.unique(key), key, "left", nulls_equal=True, maintain_order="left")


def _read_payload(
    row: Mapping[str, Any], channel: str, load: Callable[[str, int], LoadedRun]
) -> dict[str, Any]:
    """Return a handoff's text, and the span to link to."""
    preview = row["preview"]
    known = {"span_id": row["target"] or row["source"], "payload": preview, "is_unread": False}
    if preview and len(preview.encode()) == row["payload_bytes"]:
        return known | {"span_id": row["source"]}
    if row["lacks_payload"]:
        return known
    if (row["spans"] or 0) > _MAX_SPANS:
        return known | {"is_unread": preview is None}
    loaded = load(row["run_id"], row["run_start_ns"])
    for handoff in loaded.run.handoffs:
        source = handoff.source_ref and handoff.source_ref[1]
        target = handoff.target and handoff.target.span.span_id
        is_match = (source, target, handoff.channel) == (row["source"], row["target"], channel)
        if is_match and (step := turn_content.payload_step(loaded, handoff)):
            result = turn_payloads.senders_result(handoff, step)
            return known | {
                "span_id": known["span_id"] if handoff.payload_step is None else step.span.span_id,
                "payload": turn_payloads.whole_payload(handoff, step) if result is None else result,
                "is_result": result is not None,
            }
    return known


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

"""Adds new spans to the facts of long traces, without reading those traces again.

The context of the new spans is attributed with them and without them, and the difference is added
to the stored facts. That keeps calls, tokens and costs exact. Findings and the critical path need
the whole run, so it is marked as outdated, and is attributed again later. Whenever the context
disagrees with the store, the trace is left to be attributed whole.
"""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection

from hoptrace_analysis import facts
from hoptrace_collector.store.derive import context
from hoptrace_collector.store.derive.single_trace import AttributionResult
from hoptrace_collector.store.derive.trace_index import StoredTrace, run_condition
from hoptrace_collector.store.rows import insert, registered, rows_of

_Row = dict[str, Any]
_Key = tuple[Any, ...]
# The tables that an increment changes, and the columns that identify a row within its run.
_KEYS = {
    "calls": ("span_id",),
    "failed_calls": ("span_id",),
    "caveats": ("kind", "span_id"),
    "call_keys": ("emitter", "response_id", "start_ns", "end_ns"),
    "messages": ("span_id",),
    "scores": ("span_id",),
    "runs": (),
    "other_traces": (),
    "turns": ("turn_id",),
    "handoffs": ("sender", "receiver", "channel", "from_span_id", "to_span_id", "turn_id"),
}
_SUMMED_TABLES = ("runs", "other_traces", "turns", "handoffs")
_SUMS = {
    *("cost_usd", "carry_cost_usd", "row_downstream_usd", "model_calls", "unpriced_calls"),
    *("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"),
    *("calls_without_input", "calls_without_output", "spans", "errors", "self_ns", "critical_ns"),
}
_BILL = ("agent", "cost_usd", "input_tokens", "output_tokens")
# These are numbered within a run, so the context's do not fit the store's.
_REPRICING_COLUMNS = {"charge_group", "upstream", "wasted_by", "charges", "carry_group", "row_bit"}
# These describe the whole run, which the context cannot know. A run that grows loses them.
_RUN_COUNTS = {"agent_runs", "channel_runs", "pair_runs", "agent_names"}
_STATUSES = ("ok", "paused", "stopped", "incomplete", "error")
_LAYOUTS = {table.name: table.schema for table in facts.TABLES}
_SHARED_RESPONSES = """
select run_id, response_id, count(*) from internal.call_keys
where {where} and run_id in (select run_id from added)
    and response_id in (select response_id from added)
group by all
"""
_UPDATE_INDEX = """
update internal.traces t set last_seq = g.last_seq from grown g
where {where} and t.trace_id = g.id;
insert into internal.outdated by name
select id as run_id, start_ns as run_start_ns, 'growth' as cause, 0 as added_spans, since_ns
from grown where id not in (select run_id from internal.outdated where {where});
update internal.outdated o set spans = g.spans + g.added, added_spans = added_spans + g.added
from grown g where {where} and o.run_id = g.id;
update internal.turns set agent_runs = null
where {where} and agent_runs is not null and run_id in (select id from grown);
update internal.handoffs set channel_runs = null, pair_runs = null
where {where} and pair_runs is not null and run_id in (select id from grown);
update internal.runs set agent_names = null
where {where} and agent_names is not null and run_id in (select id from grown);
update internal.runs r set agent_count = t.agents from (
    select run_id, count(distinct agent) as agents from internal.turns
    where {where} and turn_id is not null and run_id in (select id from grown) group by run_id
) t where {where} and r.run_id = t.run_id and agent_count <> t.agents
"""


@dataclass(slots=True)
class _Change:
    """One row, as the context gives it without and with the new spans, and as it is stored."""

    before: _Row | None = None
    after: _Row | None = None
    stored: _Row | None = None


@dataclass(slots=True)
class Increment:
    traces: list[StoredTrace] = field(default_factory=list)
    grown: list[_Row] = field(default_factory=list)
    stale_rows: dict[str, pa.Table] = field(default_factory=dict)
    new_rows: dict[str, pa.Table] = field(default_factory=dict)
    superseded_seqs: list[int] = field(default_factory=list)

    def store(self, db: DuckDBPyConnection) -> None:
        if not self.traces:
            return
        where = run_condition(self.traces)
        for name, stale in self.stale_rows.items():
            if stale.num_rows:
                with registered(db, "keys", stale.select(["run_id", *_KEYS[name]])):
                    db.execute(
                        f"delete from internal.{name} t using keys k "
                        f"where {where} and {_same(name)}"
                    )
            insert(db, name, self.new_rows[name])
        with registered(db, "grown", pa.Table.from_pylist(self.grown)):
            db.execute(_UPDATE_INDEX.format(where=where))


def compute(
    db: DuckDBPyConnection,
    traces: list[StoredTrace],
    new_rows: pa.Table,
    attribute: Callable[[pa.Table], AttributionResult],
) -> Increment:
    """Return the increment of those traces that can take one. Each must be a run of its own."""
    counts = context.count_spans_of_long_traces(db, traces)
    traces = [trace for trace in traces if trace.run_id in counts]
    if not traces:
        return Increment()
    new_rows = rows_of(new_rows, counts)
    totals = new_rows.group_by("trace_id").aggregate([("seq", "count"), ("seq", "max")])
    added = {row["trace_id"]: row for row in totals.to_pylist()}
    seqs = context.find_context(db, traces, new_rows)
    to_read = {each: len(seqs[each]) + added[each]["seq_count"] for each in seqs}
    ids = {each for each in seqs if to_read[each] <= counts[each] * context.MAX_SHARE}
    if not ids:
        return Increment()
    old_rows = context.load_rows(db, [seq for each in ids for seq in seqs[each]])
    all_rows = pa.concat_tables([old_rows, rows_of(new_rows, ids)])
    before, after = attribute(old_rows), attribute(all_rows)

    where = run_condition(traces)
    ids &= _same_starts(traces, before) & _same_starts(traces, after)
    changes = {name: _changes(name, before, after, ids) for name in _KEYS}
    for name, changed in changes.items():
        _find_stored(db, where, name, changed, ids)
    ids.difference_update(_doubtful_runs(changes), _repeating_responses(db, where, before, changes))

    increment = Increment([trace for trace in traces if trace.run_id in ids])
    for name, changed in changes.items():
        kept = [change for key, change in changed.items() if key[0] in ids]
        merged = (_merge(c) if name in _SUMMED_TABLES else c.after for c in kept)
        increment.stale_rows[name] = _table(name, [c.stored for c in kept if c.stored])
        increment.new_rows[name] = _table(name, [row for row in merged if row])
    superseded = pc.is_in(all_rows["seq"], pa.array(after.superseded_seqs, pa.int64()))
    increment.superseded_seqs = rows_of(all_rows.filter(superseded), ids)["seq"].to_pylist()
    increment.grown = [
        {
            "id": trace.run_id,
            "start_ns": trace.run_start_ns,
            "spans": counts[trace.run_id],
            "added": added[trace.run_id]["seq_count"],
            "last_seq": added[trace.run_id]["seq_max"],
            "since_ns": time.time_ns(),
        }
        for trace in increment.traces
    ]
    return increment


def _table(name: str, rows: list[_Row]) -> pa.Table:
    return pa.Table.from_pylist(rows, _LAYOUTS[name])


def _key(name: str, row: _Row) -> _Key:
    return row["run_id"], *(row[column] for column in _KEYS[name])


def _same(name: str) -> str:
    return " and ".join(f"t.{c} is not distinct from k.{c}" for c in ("run_id", *_KEYS[name]))


def _same_starts(traces: list[StoredTrace], result: AttributionResult) -> set[str]:
    """Return the runs that were attributed on their own, and start when the stored run does."""
    rows = (result.facts[name].select(["run_id", "run_start_ns"]) for name in _SUMMED_TABLES[:2])
    starts = {row["run_id"]: row["run_start_ns"] for table in rows for row in table.to_pylist()}
    return {trace.run_id for trace in traces if starts.get(trace.run_id) == trace.run_start_ns}


def _changes(
    name: str, before: AttributionResult, after: AttributionResult, ids: set[str]
) -> dict[_Key, _Change]:
    """Return the rows that differ. A run in which such a row's key is not unique leaves `ids`."""
    rows: dict[_Key, tuple[list[_Row], list[_Row]]] = defaultdict(lambda: ([], []))
    for side, result in enumerate((before, after)):
        table = result.facts[name]
        ignored = (_REPRICING_COLUMNS | _RUN_COUNTS) & {*table.column_names}
        for row in table.drop_columns(ignored).to_pylist():
            rows[_key(name, row)][side].append(row)
    changed = {key: sides for key, sides in rows.items() if sides[0] != sides[1]}
    ids.difference_update(key[0] for key, sides in changed.items() if max(map(len, sides)) > 1)
    return {
        key: _Change(next(iter(old), None), next(iter(new), None))
        for key, (old, new) in changed.items()
    }


def _find_stored(
    db: DuckDBPyConnection, where: str, name: str, changes: dict[_Key, _Change], ids: set[str]
) -> None:
    if not changes:
        return
    columns = ("run_id", *_KEYS[name])
    layout = pa.schema(_LAYOUTS[name].field(column) for column in columns)
    with registered(db, "keys", pa.table(list(zip(*changes, strict=True)), schema=layout)):
        select = f"select t.* from internal.{name} t join keys k on {_same(name)} where {where}"
        for row in db.sql(select).to_arrow_table().to_pylist():
            change = changes[_key(name, row)]
            if change.stored:
                ids.discard(row["run_id"])
            change.stored = row


def _doubtful_runs(changes: dict[str, dict[_Key, _Change]]) -> Iterator[str]:
    """Yield the runs whose difference may depend on spans outside the context."""
    for (run_id, *_), change in changes["calls"].items():
        # A total is billed for what the run's other calls leave unexplained.
        if _bill(change.before) != _bill(change.stored) or any(
            row and row["is_total"] for row in (change.before, change.after)
        ):
            yield run_id
    yield from (run_id for run_id, kind, _ in changes["caveats"] if kind == "unread_counts")
    for name in _SUMMED_TABLES:
        for (run_id, *_), change in changes[name].items():
            is_lost = change.before and not change.after and not change.stored
            if is_lost or not (_KEYS[name] or (change.before and change.after and change.stored)):
                yield run_id


def _bill(call: _Row | None) -> _Key | None:
    return (call and tuple(call[column] for column in _BILL)) or None


def _repeating_responses(
    db: DuckDBPyConnection,
    where: str,
    before: AttributionResult,
    changes: dict[str, dict[_Key, _Change]],
) -> list[str]:
    """Return the runs in which a new call has the response id of a call outside the context."""
    added = _table("call_keys", [c.after for c in changes["call_keys"].values() if c.after])
    keys = before.facts["call_keys"]
    in_context = Counter(
        zip(keys["run_id"].to_pylist(), keys["response_id"].to_pylist(), strict=True)
    )
    with registered(db, "added", added.select(["run_id", "response_id"])):
        stored = db.sql(_SHARED_RESPONSES.format(where=where)).fetchall()
    return [run_id for run_id, response, count in stored if count > in_context[run_id, response]]


def _merge(change: _Change) -> _Row | None:
    """Return the stored row with the difference added, or None if nothing is left of it."""
    before, after, stored = change.before or {}, change.after or {}, change.stored or {}
    if not before and not stored:
        return after
    row = stored or dict(after)
    for column in row.keys() - _REPRICING_COLUMNS - _RUN_COUNTS:
        old, new, value = before.get(column), after.get(column), stored.get(column)
        if column in _SUMS:
            total = max((value or 0) + (new or 0) - (old or 0), 0)
            is_unknown = None in (stored.get(column, 0), after.get(column, 0))
            is_zero = math.isclose(total, 0, abs_tol=1e-12)
            row[column] = (None if is_unknown else 0) if is_zero else total
        elif not stored or not after or old == new:
            continue
        elif column == "duration_ns":
            row[column] = max(stored[column], after[column])
        elif column == "status" and value in _STATUSES:  # Only the whole run can show it is better.
            row[column] = max(stored[column], after[column], key=_STATUSES.index)
        elif value in (old, None):
            row[column] = new
    is_empty = not after and not any(row[column] for column in _SUMS & row.keys())
    return None if is_empty else row

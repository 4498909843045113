"""Finds the context of a long trace's new spans: the few stored spans that they may affect."""

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection

from hoptrace_collector.store.derive.trace_index import (
    StoredTrace,
    run_condition,
    select_span_rows,
    seq_condition,
)
from hoptrace_collector.store.rows import id_table, registered, split_on_change

# Below these, attributing whole traces again is quick enough, and leaves nothing outdated.
MIN_PASS_SPANS = 4096
MIN_TRACE_SPANS = 64
# An increment costs more for each span, so it pays only while it reads this share of a trace.
MAX_SHARE = 0.4
_CLUSTER_GAP_SEQS = 8192
_LONG_TRACES = """
select run_id, spans from (from internal.runs union all by name from internal.other_traces)
where {where} and spans >= ? and run_id in (from wanted) and run_id not in (
    select run_id from internal.outdated where {where} and cause <> 'growth'
)
"""
# The context is what overlaps the new spans in time, came just before them, or is under them or
# linked from them. The trace's first and last spans, and everyone's ancestors, complete it.
_CONTEXT = r"""
with recursive stored as materialized (
    select seq, trace_id, span_id, parent_span_id, start_ns, end_ns from internal.spans
    where {where} and trace_id in (from wanted)
), added as materialized (
    from added_rows where trace_id in (from wanted)
), periods as (
    select trace_id, min(start_ns) - 1000000000 as since,
        max(greatest(start_ns, end_ns)) + 1000000000 as until
    from added group by trace_id
), descendants as (
    select trace_id, span_id from added
    union
    select s.trace_id, s.span_id from stored s
    join descendants d on s.trace_id = d.trace_id and s.parent_span_id = d.span_id
), context as (
    from (
        from descendants
        union all
        select trace_id, unnest([
            parent_span_id
        ] || regexp_extract_all(coalesce(links, ''), '"span_id":"(\w+)"', 1)) from added
        union all
        select trace_id, span_id from stored join periods using (trace_id)
        where start_ns <= until and (end_ns >= since or end_ns = 0)
        union all
        select trace_id, unnest(
            [arg_min(span_id, (start_ns, -end_ns)), arg_max(span_id, end_ns)]
            || coalesce(arg_max(span_id, end_ns, 4) filter (end_ns < since), [])
        ) from stored join periods using (trace_id) group by trace_id
    )
    union
    select trace_id, parent_span_id from stored join context using (trace_id, span_id)
)
select trace_id, list(seq) from stored semi join context using (trace_id, span_id) group by 1
"""


def count_spans_of_long_traces(db: DuckDBPyConnection, traces: list[StoredTrace]) -> dict[str, int]:
    """Return the span count of each trace that is better extended than attributed again."""
    if sum(trace.last_seq - trace.first_seq + 1 for trace in traces) < MIN_PASS_SPANS:
        return {}
    with registered(db, "wanted", id_table(trace.run_id for trace in traces)):
        select = _LONG_TRACES.format(where=run_condition(traces))
        counts = dict(db.execute(select, [MIN_TRACE_SPANS]).fetchall())
    return counts if sum(counts.values()) >= MIN_PASS_SPANS else {}


def find_context(
    db: DuckDBPyConnection, traces: list[StoredTrace], new_rows: pa.Table
) -> dict[str, list[int]]:
    """Return the seqs of each trace's context."""
    with (
        registered(db, "wanted", id_table(trace.trace_id for trace in traces)),
        registered(db, "added_rows", new_rows.drop_columns(["attributes", "events"])),
    ):
        select = _CONTEXT.format(where=seq_condition(traces))
        return dict(db.execute(select).fetchall())


def load_rows(db: DuckDBPyConnection, seqs: list[int]) -> pa.Table:
    """Read these rows, and skip the row groups between those that are far apart."""
    ordered = np.sort(seqs)
    clusters = (np.diff(ordered, prepend=ordered[0]) > _CLUSTER_GAP_SEQS).cumsum()
    tables = []
    for part in split_on_change(pa.table({"seq": ordered}), clusters):
        with registered(db, "wanted", part):
            where = f"seq between {part['seq'][0]} and {part['seq'][-1]} and seq in (from wanted)"
            tables.append(select_span_rows(db, where))
    return pa.concat_tables(tables)

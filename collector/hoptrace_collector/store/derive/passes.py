"""Chooses the spans of the next pass: those that came first or, if traces are mixed, whole traces.

A pass that takes whole traces puts their facts ahead of `derived_seq`. Later passes skip the spans
up to each such trace's `last_seq`.
"""

import pyarrow as pa
from duckdb import DuckDBPyConnection

from hoptrace_collector.store.derive.trace_index import select_span_rows
from hoptrace_collector.store.rows import id_table, registered

PASS_SPANS = 12_288
_PASS_BYTES = 24 * 2**20
_WINDOW_SPANS = 250_000  # How far ahead a pass looks for the rest of its traces.
_PENDING = """
seq > {after} and seq <= {through} and not exists (
    from internal.traces t
    where last_seq > {after} and t.trace_id = spans.trace_id and last_seq >= seq
)
"""
# The last seq that fits in a pass's bytes, and whether the range has more than that.
_PASS_END = f"""
select coalesce(max(seq) filter (total_bytes <= {_PASS_BYTES}), min(seq)),
    max(total_bytes) > {_PASS_BYTES}
from (
    select seq, sum(bytes) over (order by seq) as total_bytes
    from internal.spans where seq > $after and seq <= $max_seq
)
"""
_TRACES = """
select trace_id, min(seq) as first_seq,
    sum(count(*)) over running <= $spans and sum(sum(bytes)) over running <= $bytes as fits
from internal.spans where {pending} group by trace_id
window running as (order by min(seq)) order by first_seq limit $spans + 1
"""


def by_arrival(db: DuckDBPyConnection, after: int, target: int) -> tuple[int, pa.Table]:
    """Return the seq that the pass reaches, and its rows."""
    max_seq = min(after + PASS_SPANS, target)
    # Avoid a small last pass, since each pass may attribute the same run again.
    if max_seq + PASS_SPANS // 2 > target:
        max_seq = target
    seq_range = {"after": after, "max_seq": max_seq}
    [(last_fitting, exceeds_bytes)] = db.execute(_PASS_END, seq_range).fetchall()
    through = int(last_fitting) if exceeds_bytes else max_seq
    if last_fitting is None:  # Retention leaves ranges of seqs with no spans.
        gap_end_sql = "select min(seq) - 1 from internal.spans where seq > ? and seq <= ?"
        through = db.execute(gap_end_sql, [after, target]).fetchall()[0][0] or target
    where = _PENDING.format(after=after, through=through)
    if not db.execute("from internal.traces where last_seq > ? limit 1", [after]).fetchall():
        where = f"seq > {after} and seq <= {through}"  # This is quicker, and keeps their order.
    return through, select_span_rows(db, where)


def by_trace(db: DuckDBPyConnection, after: int, target: int) -> tuple[int, pa.Table]:
    """Like `by_arrival`, but take all the waiting spans of the traces that came first."""
    end = min(after + _WINDOW_SPANS, target)
    pending = _PENDING.format(after=after, through=end)
    limits = {"spans": PASS_SPANS, "bytes": _PASS_BYTES}
    traces = db.execute(_TRACES.format(pending=pending), limits).fetchall()
    trace_ids = [trace_id for trace_id, _, fits in traces if fits]
    if traces and not trace_ids:
        return by_arrival(db, after, target)
    through = next((first_seq - 1 for _, first_seq, fits in traces if not fits), end)
    with registered(db, "wanted", id_table(trace_ids)):
        return through, select_span_rows(db, f"{pending} and trace_id in (from wanted)")

"""Chooses the runs that a removal is about, and deletes runs."""

from duckdb import DuckDBPyConnection

from hoptrace_analysis.reports.scope import nanoseconds
from hoptrace_collector.store.derive import drop_facts
from hoptrace_collector.store.keys import Stored
from hoptrace_collector.store.rows import id_table, registered

# A run is as old as its end. What is no run, such as a lone score, has only a start.
_ENDED_BEFORE = """
select run_id from internal.traces
where run_start_ns < $cutoff and run_id not in (
    select run_id from internal.runs
    where run_start_ns < $cutoff and run_start_ns + duration_ns >= $cutoff
) {and_also}
group by run_id order by min(first_seq)
"""
_HAS_CONTENT = """
and trace_id in (select trace_id from internal.spans where not is_expired and seq <= (
    select max(last_seq) from internal.traces where run_start_ns < $cutoff
))
"""
# With them go the evaluations that name only one of their responses.
_WITH_EVALUATIONS = """
with chosen as (select run_id from internal.runs where {column} = $value)
from chosen
union
select run_id from internal.scores
where run_id not in (select run_id from internal.runs) and response_id in (
    select response_id from internal.call_keys where run_id in (from chosen)
)
"""


def ended_before(db: DuckDBPyConnection, moment: str, with_content: bool = False) -> list[str]:
    select = _ENDED_BEFORE.format(and_also=_HAS_CONTENT if with_content else "")
    return [run_id for (run_id,) in db.execute(select, {"cutoff": nanoseconds(moment)}).fetchall()]


def named(db: DuckDBPyConnection, run_id: str | None, user: str | None) -> list[str]:
    select = _WITH_EVALUATIONS.format(column="run_id" if run_id else '"user"')
    return [found for (found,) in db.execute(select, {"value": run_id or user}).fetchall()]


def count_listed(db: DuckDBPyConnection, traces: list[Stored]) -> int:
    """How many of their runs `hoptrace runs` lists."""
    starts = [trace.run_start_ns for trace in traces] or [0]
    with registered(db, "wanted", id_table({trace.run_id for trace in traces})):
        [(count,)] = db.execute(
            "select count(*) from internal.runs "
            "where run_start_ns between ? and ? and run_id in (from wanted)",
            [min(starts), max(starts)],
        ).fetchall()
    return int(count)


def delete(db: DuckDBPyConnection, traces: list[Stored]) -> int:
    """Within the caller's transaction. Returns the number of spans."""
    drop_facts(db, {trace.run_id: trace.run_start_ns for trace in traces})
    first, last = min(t.first_seq for t in traces), max(t.last_seq for t in traces)
    with registered(db, "wanted", id_table(trace.trace_id for trace in traces)):
        [(count,)] = db.execute(
            "delete from internal.spans where seq between ? and ? and trace_id in (from wanted)",
            [first, last],
        ).fetchall()
    return int(count)

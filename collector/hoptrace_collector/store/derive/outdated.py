"""Marks runs as outdated, and chooses those that are next to be attributed again."""

import time
from itertools import accumulate
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from hoptrace_analysis.attribution.findings_file import FindingsOff
from hoptrace_analysis.findings import KINDS
from hoptrace_collector.store.derive.trace_index import StoredTrace, TraceIndex

_BATCH_RUNS = 256
_BATCH_SPANS = 6144
_BATCH_BYTES = 24 * 2**20
# Attributing a run again costs as much as the run is long, so a very long one waits until it has
# grown by an eighth, or for about a hundred times as long as the work will take. One that would
# need gigabytes of memory only ever takes increments.
_DUE = """
select run_id, cause from internal.outdated
where cause = 'settings' or not $only_settings and (
    cause = 'upgrade' or spans < 20000
    or spans <= 250000 and (added_spans * 8 >= spans or $now - since_ns > spans * 5000000)
)
order by since_ns nulls first, run_start_ns desc limit $limit
"""
_MARK_ALL = """
delete from internal.outdated;
insert into internal.outdated (run_id, run_start_ns, cause)
select distinct run_id, run_start_ns, 'settings' from internal.traces order by run_start_ns
"""
_WITH_FINDING = """
from internal.findings where kind = $kind and ($agent is null or agent = $agent) and not fails_run
"""
_MARK_WITH_FINDING = (
    f"delete from internal.outdated where run_id in (select run_id {_WITH_FINDING})",
    "insert into internal.outdated (run_id, run_start_ns, cause) "
    f"select distinct run_id, run_start_ns, 'settings' {_WITH_FINDING}",
)


class Batch(NamedTuple):
    """Some runs that fit in one pass, or a single run that does not."""

    traces: list[StoredTrace]
    fits: bool
    cause: str | None  # None if no run is due.


def mark_all(db: DuckDBPyConnection) -> None:
    db.execute(_MARK_ALL)


def mark_for_findings(db: DuckDBPyConnection, old: FindingsOff | None, new: FindingsOff) -> None:
    """Mark the runs that a new findings.toml may change. `old` is None if it is not known."""
    # The facts do not say which runs would have a finding that was turned off.
    if old is None or any(
        (kind, None) not in new and not KINDS[kind].needs_other_runs for kind, _ in old - new
    ):
        mark_all(db)
        return
    for kind, agent in new - old:
        for statement in _MARK_WITH_FINDING:
            db.execute(statement, {"kind": kind, "agent": agent})


def count(index: TraceIndex) -> int:
    return int(index.db.sql("select count(*) from internal.outdated").fetchall()[0][0])


def next_batch(index: TraceIndex, only_settings: bool) -> Batch:
    parameters = {"only_settings": only_settings, "now": time.time_ns(), "limit": _BATCH_RUNS}
    causes = dict(index.db.execute(_DUE, parameters).fetchall())
    run_ids = list(causes)
    traces = index.traces_in_runs_of(run_ids)
    sizes = index.sizes(traces)
    loads = dict.fromkeys(run_ids, 0.0)  # Each run's size, as a share of a pass.
    for trace in traces:
        count, size = sizes.get(trace.trace_id, (0, 0))
        loads[trace.run_id] += max(count / _BATCH_SPANS, size / _BATCH_BYTES)
    fitting = sum(total <= 1 for total in accumulate(loads.values()))
    chosen = set(run_ids[: fitting or 1])
    traces = [trace for trace in traces if trace.run_id in chosen]
    return Batch(traces, fitting > 0, next(iter(causes.values()), None))

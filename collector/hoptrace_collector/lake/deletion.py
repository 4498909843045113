"""Deletes runs from a lake: their spans, their facts, and every outdated copy of either."""

from contextlib import closing

from hoptrace_analysis.errors import HoptraceError
from hoptrace_collector.lake.job import driver
from hoptrace_collector.lake.job.engine import in_process_engine
from hoptrace_collector.lake.session import LakeSession
from hoptrace_collector.lake.storage import Lake
from hoptrace_collector.store.retention.removal import RemovalRequest, RemovalResult

_BATCH_WEIGHT = 32 * 2**20
_MAX_ROUNDS = 4


def delete_runs(lake: Lake, removal: RemovalRequest) -> RemovalResult:
    """Delete the request's run, or its user's runs. A dry run writes nothing to the lake."""
    if not removal.is_dry_run:
        driver.attribute_lake(lake, in_process_engine, _BATCH_WEIGHT)  # Runs are found by facts.
    with closing(LakeSession(lake)) as session:
        session.catch_up()
        trace_ids, result = session.find_traces(removal.run, removal.user)
    if removal.is_dry_run or not trace_ids:
        return result
    # An export or another job may add a file with these traces meanwhile, so look again.
    for _ in range(_MAX_ROUNDS):
        job = driver.attribute_lake(lake, in_process_engine, _BATCH_WEIGHT, None, trace_ids)
        if not job.replaced:
            return result
    raise HoptraceError(
        f"spans of these runs keep arriving in {lake.address}; "
        "delete them from the stores that export to it, and try again"
    )

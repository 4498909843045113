"""Finds the runs that a removal applies to, and deletes them."""

import re

from duckdb import DuckDBPyConnection

from hoptrace._protocol.run_labels import LABEL_PATTERNS
from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.reports.scope import as_prefix, parse_time_ns
from hoptrace_collector.store import schema
from hoptrace_collector.store.derive.deriver import drop_facts
from hoptrace_collector.store.derive.trace_index import StoredTrace, seq_condition
from hoptrace_collector.store.rows import id_table, registered

# A run's age is measured from its end. A trace that is not listed as a run, such as a standalone
# score, has only a start.
_ENDED_BEFORE = """
select run_id from internal.traces
where run_start_ns < $cutoff and run_id not in (
    select run_id from internal.runs
    where run_start_ns < $cutoff and run_start_ns + duration_ns >= $cutoff
) {extra_condition}
group by run_id order by min(first_seq)
"""
_HAS_CONTENT = """
and trace_id in (select trace_id from internal.spans where not is_expired and seq <= (
    select max(last_seq) from internal.traces where run_start_ns < $cutoff
))
"""
# The spans are searched too, because a run may have several users and a quarantined run has none.
_RUNS_OF_USER = """
select run_id from internal.runs where "user" = $user
union
select run_id from internal.traces where trace_id in (
    select trace_id from internal.spans
    where contains(attributes, $text) and list_bool_or([
        (attributes ->> ('$."' || key || '"')) in ($user, to_json($user)::varchar)
        for key in json_keys(attributes) if regexp_full_match(key, $keys)
    ])
)
"""
_RUNS_WITH_PREFIX = (
    "select distinct run_id from internal.traces where starts_with(trace_id, ?) limit 2"
)
_EVALUATIONS = """
select distinct run_id from internal.scores
where run_id not in (select run_id from internal.runs) and response_id in (
    select response_id from internal.call_keys where run_id in (from wanted)
)
"""


def find_ended_before(db: DuckDBPyConnection, cutoff: str, with_content: bool = False) -> list[str]:
    select = _ENDED_BEFORE.format(extra_condition=_HAS_CONTENT if with_content else "")
    return [
        run_id for (run_id,) in db.execute(select, {"cutoff": parse_time_ns(cutoff)}).fetchall()
    ]


def find_by_run_or_user(db: DuckDBPyConnection, prefix: str | None, user: str | None) -> list[str]:
    """Return the ids of the run with this prefix or, with no prefix, of this user's runs.

    Evaluations that refer to those runs only by a response id are included.
    """
    if prefix:
        found = db.execute(_RUNS_WITH_PREFIX, [as_prefix(prefix)]).fetchall()
        if len(found) > 1:
            raise HoptraceError(f"{prefix!r} matches several runs; give more of the id")
    else:
        # A part of the id that JSON does not escape spares most spans from being parsed.
        text = max(re.findall(r"[\w@.-]+", user or "", re.ASCII), key=len, default="")
        keys = "|".join(LABEL_PATTERNS["user"])
        found = db.execute(_RUNS_OF_USER, {"user": user, "text": text, "keys": keys}).fetchall()
    with registered(db, "wanted", id_table(run_id for (run_id,) in found)):
        return [run_id for (run_id,) in {*found, *db.execute(_EVALUATIONS).fetchall()}]


def count_listed_runs(db: DuckDBPyConnection, traces: list[StoredTrace]) -> int:
    """Return how many of these traces' runs `hoptrace runs` lists."""
    starts = [trace.run_start_ns for trace in traces] or [0]
    with registered(db, "wanted", id_table({trace.run_id for trace in traces})):
        [(count,)] = db.execute(
            "select count(*) from internal.runs "
            "where run_start_ns between ? and ? and run_id in (from wanted)",
            [min(starts), max(starts)],
        ).fetchall()
    return int(count)


def delete_traces(db: DuckDBPyConnection, traces: list[StoredTrace]) -> int:
    """Delete these traces within the caller's transaction, and return the number of spans."""
    drop_facts(db, {trace.run_id: trace.run_start_ns for trace in traces})
    where = f"{seq_condition(traces)} and trace_id in (from wanted)"
    with registered(db, "wanted", id_table(trace.trace_id for trace in traces)):
        return int(db.execute(f"delete from internal.spans where {where}").fetchall()[0][0])


def delete_chunks(db: DuckDBPyConnection, traces: list[StoredTrace]) -> None:
    """Delete the chunks of these traces, except any trace that still has a span with a prompt."""
    # Only a span that is not yet attributed can be outside its trace's range.
    in_range = f"({seq_condition(traces)} or seq > {schema.derived_seq(db)})"
    with registered(db, "wanted", id_table(trace.trace_id for trace in traces)):
        db.execute(f"""
            delete from internal.chunks where trace_id in (
                from wanted except select trace_id from internal.spans
                where {in_range} and prompt is not null and trace_id in (from wanted)
            )
        """)

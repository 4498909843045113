"""A session's or a user's runs as a conversation, oldest first, over all time."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from hoptrace_analysis import gc_pause
from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.facts.views import VIEWS
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.run.exchange import Exchange, exchange_of
from hoptrace_analysis.reports.run.load_run import load_contents
from hoptrace_analysis.reports.scope import Scope, find_run
from hoptrace_analysis.reports.summary.agent_details import scope_of_runs

_RUNS_PER_LOAD = 100
_RECENT_RUNS = 5_000


@dataclass(frozen=True, slots=True)
class Thread:
    """Whose runs to read. With neither label, it is every run."""

    session: str | None = None
    user: str | None = None

    @property
    def labels(self) -> dict[str, str]:
        return {k: v for k, v in (("session", self.session), ("user", self.user)) if v}

    @property
    def scope(self) -> Scope:
        """It works only on `internal.runs`."""
        where = " and ".join(f'"{name}" = ${name}' for name in self.labels)
        return Scope(where or "true", self.labels)


class Neighbours(NamedTuple):
    """The ids of the runs before and after one."""

    within: str | None  # "session" or "user", or None if they are only the nearest in time.
    previous: str | None
    next: str | None


@gc_pause.gc_paused()
def conversation(
    query: Query, runs: Scope, offset: int = 0, limit: int | None = None
) -> pl.DataFrame:
    """Return a row for each of these runs, with its question, answer, cost, findings and scores."""
    if offset < 0 or (limit is not None and limit < 0):
        raise HoptraceError("a conversation's offset and limit cannot be negative")
    keys = query(
        f"""
        select run_id, run_start_ns from internal.runs where {runs.of_runs}
        order by run_start_ns, run_id limit $limit offset $offset
        """,
        runs.parameters | {"limit": 2**31 if limit is None else limit, "offset": offset},
    )
    parts = keys.iter_slices(_RUNS_PER_LOAD) if keys.height else [keys]
    return pl.concat(_rows(query, part) for part in parts)


def totals_of(query: Query, thread: Thread) -> dict[str, Any]:
    """The thread's number of runs, how many failed, their cost, and its first and last start."""
    return query(
        f"""
        select count(*) as runs, count(*) filter (status = 'error') as failed,
            internal.usd(sum(cost_usd)) as cost_usd, sum(unpriced_calls) as unpriced_calls,
            internal.moment(min(run_start_ns)) as first_at,
            internal.moment(max(run_start_ns)) as last_at
        from internal.runs where {thread.scope.where}
        """,
        thread.scope.parameters,
    ).row(0, named=True)


def position_of(query: Query, thread: Thread, run: str) -> tuple[str, int]:
    """The whole id of a run, and how many of the thread's runs come before it."""
    run_id, start = find_run(query, run)
    earlier = query(
        f"select count(*) from internal.runs where {thread.scope.where} and {_beside('<')}",
        thread.scope.parameters | {"run": run_id, "start": start},
    )
    return run_id, earlier.item()


def neighbours(query: Query, run: Scope, session: str | None, user: str | None) -> Neighbours:
    """The runs on each side of one: in its session, or else of its user, or else in time."""
    thread = Thread(session=session) if session else Thread(user=user)

    def nearest(comparison: str, order: str) -> str | None:
        found = query(
            f"""
            select run_id from internal.runs where {thread.scope.where} and {_beside(comparison)}
            order by run_start_ns {order}, run_id {order} limit 1
            """,
            thread.scope.parameters | run.parameters,
        )
        return next(iter(found["run_id"]), None)

    return Neighbours(next(iter(thread.labels), None), nearest("<", "desc"), nearest(">", "asc"))


def recent_threads(query: Query, limit: int) -> pl.DataFrame:
    """The sessions that were active last, with their totals over all time.

    A user's runs that have no session are listed under that user.
    """
    return query(
        f"""
        with labelled as not materialized (
            select nullif(session, '') as session, "user",
                if(session <> '', null, "user") as only_user,
                run_start_ns, status, cost_usd, unpriced_calls
            from internal.runs where session <> '' or "user" <> ''
        ), latest as materialized (
            select session, only_user
            from (from labelled order by run_start_ns desc limit {_RECENT_RUNS})
            group by all order by max(run_start_ns) desc, session, only_user limit $limit
        ), members as (
            select session, null as only_user, * exclude (session, only_user) from labelled
            where session in (select session from latest)
            union all
            select null, "user", * exclude (session, only_user) from labelled
            where "user" in (select only_user from latest)
        )
        select session, arg_max("user", run_start_ns) as "user", count(*) as runs,
            count(*) filter (status = 'error') as failed, internal.usd(sum(cost_usd)) as cost_usd,
            sum(unpriced_calls) as unpriced_calls, internal.moment(max(run_start_ns)) as last_at
        from members group by session, only_user order by last_at desc, session, only_user
        """,
        {"limit": limit},
    )


def _beside(comparison: str) -> str:
    """The first condition lets a scan skip rows. The second orders runs that start together."""
    return (
        f"run_start_ns {comparison}= $start and (run_start_ns, run_id) {comparison} ($start, $run)"
    )


def _rows(query: Query, keys: pl.DataFrame) -> pl.DataFrame:
    selected = scope_of_runs(keys)
    facts = query(
        f"""
        select run_id, name, started_at, duration_s, status, cost_usd, unpriced_calls,
            session, "user", coalesce(findings, []) as findings, coalesce(scores, []) as scores
        from ({VIEWS["runs"]} where {selected.where})
        left join (
            select run_id, list(
                {{kind: kind, summary: summary, fails_run: fails_run, span_id: cause_span_id}}
                order by rank
            ) as findings
            from internal.findings where {selected.where} group by run_id
        ) using (run_id)
        left join (
            select run_id, list(
                {{name: name, value: value, agent: agent, comment: comment}}
                order by agent nulls first, name, scored_ns
            ) as scores
            from internal.resolved_scores where {selected.where} group by run_id
        ) using (run_id)
        """,
        selected.parameters,
    )
    exchanges = [
        (run_id, *exchange_of(query, run)) for run_id, run in load_contents(query, selected)
    ]
    texts = pl.DataFrame(
        exchanges, dict.fromkeys(("run_id", *Exchange._fields), pl.String), orient="row"
    )
    rows = keys.select("run_id").join(facts, "run_id", maintain_order="left")
    return rows.join(texts, "run_id", "left", maintain_order="left")

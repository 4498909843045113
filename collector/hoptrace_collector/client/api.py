"""The reports, for programs."""

import os
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Any, Self

import polars as pl

from hoptrace_analysis.reports import Query, totals
from hoptrace_analysis.reports.budgets.check import check
from hoptrace_analysis.reports.compare.cohorts import Cohort
from hoptrace_analysis.reports.compare.comparison import Comparison, compare
from hoptrace_analysis.reports.compare.trends import Trends, trends
from hoptrace_analysis.reports.run.difference import Difference, difference
from hoptrace_analysis.reports.run.inspection import Inspection, inspect
from hoptrace_analysis.reports.run.postmortem import Postmortem, postmortem
from hoptrace_analysis.reports.run.state_history import state_history
from hoptrace_analysis.reports.scope import TimeSpec, scope
from hoptrace_analysis.reports.summary.cost import cost
from hoptrace_analysis.reports.summary.doctor import doctor
from hoptrace_analysis.reports.summary.messages import messages
from hoptrace_analysis.reports.summary.scores import scores
from hoptrace_analysis.reports.summary.whatif import whatif
from hoptrace_collector.client import scoring
from hoptrace_collector.client.budgets import load
from hoptrace_collector.client.query import locate, open_query
from hoptrace_collector.client.sessions import session


def connect(store: str | os.PathLike[str] | None = None) -> "Client":
    """A store's folder or a collector's URL; by default `HOPTRACE_STORE`, else `./.hoptrace`."""
    return Client(store)


class Client:
    """It holds nothing open between calls, and each call sees every span stored before it.

    `run` is a run's id, the id of any trace in it, or a unique prefix of either. `since` and
    `until` select runs by their start: an age (`"7d"`, a `timedelta`), an ISO date or time, or a
    `datetime`. Errors are `HoptraceError`s.
    """

    def __init__(self, store: str | os.PathLike[str] | None = None) -> None:
        self._target = locate(store)

    def runs(
        self,
        run: str | None = None,
        *,
        since: TimeSpec | None = None,
        until: TimeSpec | None = None,
        limit: int | None = None,
    ) -> pl.DataFrame:
        """A row for each run, newest first."""
        with self._reading() as query:
            return totals.runs(query, scope(query, run, since, until), limit)

    def agents(
        self,
        run: str | None = None,
        *,
        since: TimeSpec | None = None,
        until: TimeSpec | None = None,
    ) -> pl.DataFrame:
        """A row for each agent, dearest first."""
        with self._reading() as query:
            return totals.agents(query, scope(query, run, since, until))

    def handoffs(
        self,
        run: str | None = None,
        *,
        since: TimeSpec | None = None,
        until: TimeSpec | None = None,
    ) -> pl.DataFrame:
        """A row for each sender, receiver and channel, dearest first."""
        with self._reading() as query:
            return totals.handoffs(query, scope(query, run, since, until))

    def cost(
        self,
        by: str | Iterable[str] = "agent",
        *,
        run: str | None = None,
        since: TimeSpec | None = None,
        until: TimeSpec | None = None,
    ) -> pl.DataFrame:
        """A row for each agent, model, handoff, tool, day, session, user, version or tag's value.

        Several combine: `by="agent,model"` or `by=["day", "tag:plan"]`.
        """
        with self._reading() as query:
            return cost(query, scope(query, run, since, until), by)

    def doctor(
        self,
        run: str | None = None,
        *,
        since: TimeSpec | None = None,
        until: TimeSpec | None = None,
    ) -> pl.DataFrame:
        """A row for each thing that the spans lack, with its remedy. None if all is well."""
        with self._reading() as query:
            return doctor(query, scope(query, run, since, until))

    def postmortem(self, run_id: str | None = None, *, from_span: str | None = None) -> Postmortem:
        """One run in full; by default the latest. `from_span` names the step to trace back from."""
        with self._reading() as query:
            return postmortem(query, run_id, from_span)

    def show(self, span_id: str) -> Inspection:
        """All that one step saw, who produced that, and who used its output."""
        with self._reading() as query:
            return inspect(query, span_id)

    def messages(
        self,
        run: str | None = None,
        *,
        task: str | None = None,
        agent: str | None = None,
        since: TimeSpec | None = None,
        until: TimeSpec | None = None,
    ) -> pl.DataFrame:
        """A row for each message, in order, with each reply after what it answers."""
        with self._reading() as query:
            return messages(query, scope(query, run, since, until), task, agent)

    def state(self, run: str | None = None, key: str | None = None) -> pl.DataFrame:
        """A row for each version of each key that a run wrote or read; by default the latest."""
        with self._reading() as query:
            return state_history(query, run, key)

    def diff(self, a: str, b: str) -> Difference:
        """Two runs, aligned by agent and step."""
        with self._reading() as query:
            return difference(query, a, b)

    def score(
        self,
        name: str,
        value: float,
        *,
        run_id: str | None = None,
        agent: str | None = None,
        span_id: str | None = None,
        comment: str | None = None,
    ) -> dict[str, Any]:
        """Score a run, an agent's part in it, or one step. Returns the score, with full ids.

        It replaces an earlier score of that name for the same thing.
        """
        with self._reading() as query:
            record, given = scoring.prepare(query, name, value, run_id, agent, span_id, comment)
        with session(self._target) as store:
            store.add([record])
        return given

    def scores(
        self,
        run: str | None = None,
        *,
        since: TimeSpec | None = None,
        until: TimeSpec | None = None,
    ) -> pl.DataFrame:
        """A row for each agent and score's name; those that are most often low first."""
        with self._reading() as query:
            return scores(query, scope(query, run, since, until))

    def compare(
        self,
        before: Cohort | None = None,
        after: Cohort | None = None,
        *,
        agent: str | None = None,
        since: TimeSpec | None = None,
        until: TimeSpec | None = None,
    ) -> Comparison:
        """Two versions, or two periods, each as `(since, until)` or `"14d..7d"`.

        One alone is set against the one before it. With none, they are the two latest versions, or
        else the last period and the one before. With `agent`, the versions are that agent's.
        """
        with self._reading() as query:
            return compare(query, before, after, agent=agent, since=since, until=until)

    def trends(self, *, since: TimeSpec | None = None, until: TimeSpec | None = None) -> Trends:
        """Who is getting slower or dearer, who gets low scores, and which handoffs fail most."""
        with self._reading() as query:
            return trends(query, scope(query, None, since, until))

    def whatif(
        self,
        model: str,
        *,
        agent: str | None = None,
        run: str | None = None,
        since: TimeSpec | None = None,
        until: TimeSpec | None = None,
    ) -> pl.DataFrame:
        """What an agent's model calls, or all, would cost with `model` and the same tokens."""
        with self._reading() as query:
            return whatif(query, scope(query, run, since, until), model, agent)

    def check(
        self,
        budgets: str | os.PathLike[str] | Mapping[str, Any],
        *,
        run: str | None = None,
        since: TimeSpec | None = None,
        until: TimeSpec | None = None,
    ) -> pl.DataFrame:
        """A row for each budget, of a TOML file or a dict like one.

        All are kept only if every `status` is `ok`. A breach is a row; a mistake is an error.
        """
        loaded = load(budgets)
        with self._reading() as query:
            return check(query, loaded, run, since, until)

    def sql(self, query: str, parameters: Mapping[str, Any] | None = None) -> pl.DataFrame:
        """One SELECT over the documented views. `$name` in it stands for a JSON-like parameter."""
        with self._reading() as run:
            return run(query, parameters or {})

    def _reading(self) -> AbstractContextManager[Query]:
        return open_query(self._target)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        return None

    def __repr__(self) -> str:
        return f"hoptrace_collector.connect({str(self._target)!r})"

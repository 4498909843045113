"""The reports, for programs."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Self

import polars as pl

from hoptrace_analysis.reports import books
from hoptrace_analysis.reports.conversation import messages
from hoptrace_analysis.reports.cost import cost
from hoptrace_analysis.reports.difference import Difference, difference
from hoptrace_analysis.reports.doctor import doctor
from hoptrace_analysis.reports.history import state_history
from hoptrace_analysis.reports.inspection import Inspection, inspect
from hoptrace_analysis.reports.postmortem import Postmortem, postmortem
from hoptrace_analysis.reports.scope import Moment, scope
from hoptrace_collector.reading import locate, reading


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
        since: Moment | None = None,
        until: Moment | None = None,
        limit: int | None = None,
    ) -> pl.DataFrame:
        """A row for each run, newest first."""
        with reading(self._target) as query:
            return books.runs(query, scope(query, run, since, until), limit)

    def agents(
        self, run: str | None = None, *, since: Moment | None = None, until: Moment | None = None
    ) -> pl.DataFrame:
        """A row for each agent, dearest first."""
        with reading(self._target) as query:
            return books.agents(query, scope(query, run, since, until))

    def handoffs(
        self, run: str | None = None, *, since: Moment | None = None, until: Moment | None = None
    ) -> pl.DataFrame:
        """A row for each sender, receiver and channel, dearest first."""
        with reading(self._target) as query:
            return books.handoffs(query, scope(query, run, since, until))

    def cost(
        self,
        by: str | Iterable[str] = "agent",
        *,
        run: str | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
    ) -> pl.DataFrame:
        """A row for each agent, model, handoff, tool, day, session, user, version or tag's value.

        Several combine: `by="agent,model"` or `by=["day", "tag:plan"]`.
        """
        with reading(self._target) as query:
            return cost(query, scope(query, run, since, until), by)

    def doctor(
        self, run: str | None = None, *, since: Moment | None = None, until: Moment | None = None
    ) -> pl.DataFrame:
        """A row for each thing that the spans lack, with its remedy. None if all is well."""
        with reading(self._target) as query:
            return doctor(query, scope(query, run, since, until))

    def postmortem(self, run_id: str | None = None, *, from_span: str | None = None) -> Postmortem:
        """One run in full; by default the latest. `from_span` names the step to trace back from."""
        with reading(self._target) as query:
            return postmortem(query, run_id, from_span)

    def show(self, span_id: str) -> Inspection:
        """All that one step saw, who produced that, and who used its output."""
        with reading(self._target) as query:
            return inspect(query, span_id)

    def messages(
        self,
        run: str | None = None,
        *,
        task: str | None = None,
        agent: str | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
    ) -> pl.DataFrame:
        """A row for each message, in order, with each reply after what it answers."""
        with reading(self._target) as query:
            return messages(query, scope(query, run, since, until), task, agent)

    def state(self, run: str | None = None, key: str | None = None) -> pl.DataFrame:
        """A row for each version of each key that a run wrote or read; by default the latest."""
        with reading(self._target) as query:
            return state_history(query, run, key)

    def diff(self, a: str, b: str) -> Difference:
        """Two runs, aligned by agent and step."""
        with reading(self._target) as query:
            return difference(query, a, b)

    def sql(self, query: str, parameters: Mapping[str, Any] | None = None) -> pl.DataFrame:
        """One SELECT over the documented views. `$name` in it stands for a JSON-like parameter."""
        with reading(self._target) as run:
            return run(query, parameters or {})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        return None

    def __repr__(self) -> str:
        return f"hoptrace_collector.connect({str(self._target)!r})"

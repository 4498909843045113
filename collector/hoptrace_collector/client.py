"""The reports, for programs."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from hoptrace._settings import store_path, store_url
from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.reports import Query, books
from hoptrace_analysis.reports.conversation import messages
from hoptrace_analysis.reports.cost import cost
from hoptrace_analysis.reports.difference import Difference, difference
from hoptrace_analysis.reports.doctor import doctor
from hoptrace_analysis.reports.history import state_history
from hoptrace_analysis.reports.inspection import Inspection, inspect
from hoptrace_analysis.reports.postmortem import Postmortem, postmortem
from hoptrace_analysis.reports.scope import Moment, scope
from hoptrace_collector.sessions import session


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


def locate(store: str | os.PathLike[str] | None) -> str | Path:
    """A URL as text, or a folder as a path."""
    return store_url(store) or store_path(store)


@contextmanager
def reading(target: str | Path) -> Iterator[Query]:
    with session(target) as store:
        store.catch_up()
        yield lambda sql, parameters: _frame(store.query(sql, parameters))


def _frame(table: pa.Table) -> pl.DataFrame:
    names: list[str] = []
    for name in table.column_names:
        while name in names:
            name += "_"
        names.append(name)
    try:
        return pl.DataFrame(pa.table([_plain(column) for column in table.columns], names))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise HoptraceError(
            f"a column has a type that Polars lacks ({cause}); cast it to text"
        ) from None


def _plain(column: pa.ChunkedArray) -> Any:
    """DuckDB's sums of integers come as decimals, and its intervals in a type that Polars lacks."""
    if pa.types.is_decimal(column.type):
        try:
            return column.cast(pa.float64() if column.type.scale else pa.int64())
        except pa.ArrowInvalid:
            return column
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        try:
            [bound.as_py() for bound in pc.min_max(column).values()]
        except (OverflowError, ValueError):
            raise HoptraceError("a time is beyond the years 1 to 9999; cast it to text") from None
    if pa.types.is_interval(column.type):
        day_ns = 86_400 * 10**9
        spans = column.to_pylist()
        lengths = [s and ((s.months * 30 + s.days) * day_ns + s.nanoseconds) // 1000 for s in spans]
        return pa.array(lengths, pa.duration("us"))
    return column

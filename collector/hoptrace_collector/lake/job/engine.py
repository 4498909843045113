"""The interface that a job needs from an engine, and an implementation in one process.

The other implementation is in `spark.py`.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol, TypeVar

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import dataset

from hoptrace_analysis.errors import HoptraceError

T = TypeVar("T")
# A set of rows in the engine, identified by the name of its SQL view.
Frame = str
Task = Callable[[Iterator[pa.Table]], Iterable[pa.Table]]


class Engine(Protocol):
    """Runs SQL and tasks. It may run a task more than once, but keeps only one attempt's rows."""

    def flat_map(
        self, items: Sequence[T], task: Callable[[T], Iterable[pa.Table]], schema: pa.Schema
    ) -> Frame:
        """Run the task on each item, and return all the resulting rows."""

    def sql(self, select: str) -> Frame:
        """Run a query, which must be valid in both Spark SQL and DuckDB."""

    def map_partitions(self, frame: Frame, task: Task, schema: pa.Schema) -> Frame:
        """Run the task on each partition of the frame, however the engine partitions it."""

    def map_groups(
        self, frame: Frame, key: str, task: Task, schema: pa.Schema, partitions: int
    ) -> Frame:
        """Run the task on the rows of each `key`. The work is worth this many `partitions`."""

    def collect(self, frame: Frame) -> list[dict[str, Any]]:
        """Return the rows to the driver. Use this only for file names and counts."""


def key_ranges(rows: pa.RecordBatch, key: str) -> Iterator[tuple[object, slice]]:
    """Yield the value and slice of each range of consecutive rows that have the same `key`."""
    runs = pc.run_end_encode(rows[key])
    ends = runs.run_ends.to_pylist()
    return zip(runs.values.to_pylist(), map(slice, [0, *ends], ends), strict=True)


@contextmanager
def in_process_engine(partitions: int = 1) -> Iterator[Engine]:
    """Yield an engine that uses DuckDB and a temporary folder, and ignores `partitions`."""
    with TemporaryDirectory(prefix="hoptrace-") as folder:
        config: dict[str, Any] = {"memory_limit": "400MB", "autoinstall_known_extensions": False}
        try:
            with duckdb.connect(Path(folder, "frames.duckdb"), config=config) as db:
                yield _InProcessEngine(db, Path(folder))
        except (OSError, duckdb.IOException, duckdb.OutOfMemoryException) as error:
            cause = str(error).partition("\n")[0]
            raise HoptraceError(
                f"attribution stopped ({cause}); free some space in TMPDIR, or use --spark"
            ) from None


class _InProcessEngine:
    """Keeps SQL results in DuckDB and task results in Arrow files, so both may outgrow memory."""

    def __init__(self, db: duckdb.DuckDBPyConnection, folder: Path) -> None:
        self._db, self._folder = db, folder
        self._names = (f"frame_{n}" for n in itertools.count())
        # These give DuckDB two of Spark's functions.
        db.execute("create macro sequence(low, high) as generate_series(low, high)")
        db.execute("create macro explode(items) as unnest(items)")

    def flat_map(
        self, items: Sequence[T], task: Callable[[T], Iterable[pa.Table]], schema: pa.Schema
    ) -> Frame:
        return self._write_frame((table for item in items for table in task(item)), schema)

    def sql(self, select: str) -> Frame:
        name = next(self._names)
        self._db.execute(f"create table {name} as {select}")
        return name

    def map_partitions(self, frame: Frame, task: Task, schema: pa.Schema) -> Frame:
        return self._write_frame(task(map(pa.table, self._reader(f"from {frame}"))), schema)

    def map_groups(
        self, frame: Frame, key: str, task: Task, schema: pa.Schema, partitions: int
    ) -> Frame:
        if not (self._folder / frame).exists():
            ordered = self._reader(f"from {frame} order by {key}")
            frame = self._write_frame(map(pa.table, ordered), ordered.schema)
        with pa.OSFile(str(self._folder / frame)) as source:
            file = pa.ipc.open_file(source)
            ranges_by_key: dict[object, list[tuple[int, slice]]] = defaultdict(list)
            for batch in range(file.num_record_batches):
                for value, key_range in key_ranges(file.get_batch(batch), key):
                    ranges_by_key[value].append((batch, key_range))
            groups = (
                (pa.table(file.get_batch(batch)[key_range]) for batch, key_range in group)
                for group in ranges_by_key.values()
            )
            return self._write_frame((table for rows in groups for table in task(rows)), schema)

    def collect(self, frame: Frame) -> list[dict[str, Any]]:
        return [row for batch in self._reader(f"from {frame}") for row in batch.to_pylist()]

    def _reader(self, select: str) -> pa.RecordBatchReader:
        return self._db.sql(select).to_arrow_reader(8192)

    def _write_frame(self, tables: Iterable[pa.Table], schema: pa.Schema) -> Frame:
        name = next(self._names)
        path = str(self._folder / name)
        with pa.ipc.new_file(path, schema) as file:
            for table in tables:
                file.write_table(table.cast(schema))
        self._db.register(name, dataset.dataset(path, schema, format="ipc"))
        return name

"""What a job needs of an engine, and an engine that does it in one process. Spark is the other."""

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
# Rows that an engine holds, by the name of their view.
Frame = str
Task = Callable[[Iterator[pa.Table]], Iterable[pa.Table]]


class Engine(Protocol):
    """It may run a task more than once, and keeps the rows of one attempt."""

    def spread(
        self, items: Sequence[T], task: Callable[[T], Iterable[pa.Table]], schema: pa.Schema
    ) -> Frame:
        """The rows that the task gives for each item."""

    def sql(self, select: str) -> Frame:
        """In what Spark's SQL and DuckDB's have in common."""

    def apply(self, frame: Frame, task: Task, schema: pa.Schema) -> Frame:
        """The rows that the task gives for each share of the frame, however it is shared out."""

    def gather(self, frame: Frame, key: str, task: Task, schema: pa.Schema, width: int) -> Frame:
        """The same, for the rows of each key. The work is worth dividing `width` ways."""

    def collect(self, frame: Frame) -> list[dict[str, Any]]:
        """Only for the names of files, and counts."""


def stretches(rows: pa.RecordBatch, key: str) -> Iterator[tuple[object, slice]]:
    """Where the rows are to be cut so that each stretch has one key, and what that is."""
    runs = pc.run_end_encode(rows[key])
    ends = runs.run_ends.to_pylist()
    return zip(runs.values.to_pylist(), map(slice, [0, *ends], ends), strict=True)


@contextmanager
def in_process_engine(shares: int = 1) -> Iterator[Engine]:
    with TemporaryDirectory(prefix="hoptrace-") as folder:
        config: dict[str, Any] = {"memory_limit": "1GB", "autoinstall_known_extensions": False}
        try:
            with duckdb.connect(Path(folder, "frames.duckdb"), config=config) as db:
                yield _InProcess(db, Path(folder))
        except (OSError, duckdb.IOException, duckdb.OutOfMemoryException) as error:
            cause = str(error).partition("\n")[0]
            raise HoptraceError(
                f"attribution stopped ({cause}); give TMPDIR more room, or use --spark"
            ) from None


class _InProcess:
    """SQL gives a DuckDB table, and a task gives an Arrow file. Both may outgrow memory."""

    def __init__(self, db: duckdb.DuckDBPyConnection, folder: Path) -> None:
        self._db, self._folder = db, folder
        self._names = (f"frame_{n}" for n in itertools.count())
        db.execute("create macro sequence(low, high) as generate_series(low, high)")
        db.execute("create macro explode(items) as unnest(items)")

    def spread(
        self, items: Sequence[T], task: Callable[[T], Iterable[pa.Table]], schema: pa.Schema
    ) -> Frame:
        return self._spool((table for item in items for table in task(item)), schema)

    def sql(self, select: str) -> Frame:
        name = next(self._names)
        self._db.execute(f"create table {name} as {select}")
        return name

    def apply(self, frame: Frame, task: Task, schema: pa.Schema) -> Frame:
        return self._spool(task(map(pa.table, self._reader(f"from {frame}"))), schema)

    def gather(self, frame: Frame, key: str, task: Task, schema: pa.Schema, width: int) -> Frame:
        if not (self._folder / frame).exists():
            ordered = self._reader(f"from {frame} order by {key}")
            frame = self._spool(map(pa.table, ordered), ordered.schema)
        with pa.OSFile(str(self._folder / frame)) as source:
            file = pa.ipc.open_file(source)
            places: dict[object, list[tuple[int, slice]]] = defaultdict(list)
            for batch in range(file.num_record_batches):
                for value, stretch in stretches(file.get_batch(batch), key):
                    places[value].append((batch, stretch))
            groups = (
                (pa.table(file.get_batch(batch)[stretch]) for batch, stretch in group)
                for group in places.values()
            )
            return self._spool((table for rows in groups for table in task(rows)), schema)

    def collect(self, frame: Frame) -> list[dict[str, Any]]:
        return [row for batch in self._reader(f"from {frame}") for row in batch.to_pylist()]

    def _reader(self, select: str) -> pa.RecordBatchReader:
        return self._db.sql(select).to_arrow_reader(8192)

    def _spool(self, tables: Iterable[pa.Table], schema: pa.Schema) -> Frame:
        name = next(self._names)
        path = str(self._folder / name)
        with pa.ipc.new_file(path, schema) as file:
            for table in tables:
                file.write_table(table.cast(schema))
        self._db.register(name, dataset.dataset(path, schema, format="ipc"))
        return name

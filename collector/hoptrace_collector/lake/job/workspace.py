"""What one job works with: an engine, and its own scratch folder in the lake."""

import secrets
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from hoptrace_analysis.facts.tables import INT, TEXT
from hoptrace_collector.lake import fact_files
from hoptrace_collector.lake.job.engine import Engine, Frame
from hoptrace_collector.lake.snapshots import FACTS_FOLDER
from hoptrace_collector.lake.storage import Lake

SAVED_FILES = pa.schema({"file": TEXT, "rows": INT})


@dataclass(frozen=True, slots=True)
class Workspace:
    engine: Engine
    lake: Lake
    # The job's start time and a random token.
    job: str
    # The approximate bytes of spans that one task holds in memory.
    batch_weight: int

    @property
    def folder(self) -> str:
        return f"{FACTS_FOLDER}/{self.job}"

    @property
    def scratch_folder(self) -> str:
        """The folder for files that are needed only until the job ends."""
        return f"{self.folder}/_scratch"

    def sql(self, select: str) -> Frame:
        return self.engine.sql(select)

    def values(self, select: str) -> list[Any]:
        """Return a query's values to the driver. Use this only for names and counts."""
        return [value for row in self.engine.collect(self.sql(select)) for value in row.values()]

    def frame(self, column: str, values: Iterable[str]) -> Frame:
        """Return a frame with one column of text."""
        table = pa.table({column: pa.array(list(values), TEXT)})
        return self.engine.flat_map([table] if table else [], _as_list, table.schema)

    def materialise(self, frame: Frame, schema: pa.Schema) -> tuple[Frame, int]:
        """Save a frame to the scratch folder, and return the saved frame and its number of rows.

        The rows are then computed only once, and survive the loss of a worker.
        """
        task = partial(save_tables, self.lake, self.scratch_folder, schema)
        saved = self.engine.collect(self.engine.map_partitions(frame, task, SAVED_FILES))
        files = [row["file"] for row in saved]
        saved_frame = self.engine.flat_map(files, partial(fact_files.read, self.lake), schema)
        return saved_frame, sum(row["rows"] for row in saved)


def _as_list(table: pa.Table) -> list[pa.Table]:
    return [table]


def save_tables(
    lake: Lake, folder: str, schema: pa.Schema, tables: Iterable[pa.Table]
) -> Iterator[pa.Table]:
    """Write tables to a new file, and yield its name and row count unless it would be empty."""
    name = f"{folder}/{secrets.token_hex(8)}.parquet"
    if rows := fact_files.write(
        lake, name, (table.select(schema.names).cast(schema) for table in tables)
    ):
        yield pa.table([[name], [rows]], schema=SAVED_FILES)

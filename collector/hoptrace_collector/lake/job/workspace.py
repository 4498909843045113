"""What one job works with: an engine, and its own scratch folder in the lake."""

import secrets
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from hoptrace_analysis.facts.tables import INT, TEXT
from hoptrace_collector.lake import fact_files
from hoptrace_collector.lake.job.engine import Engine, Frame
from hoptrace_collector.lake.storage import Lake

SAVED_FILES = pa.schema({"file": TEXT, "rows": INT})


@dataclass(frozen=True, slots=True)
class Workspace:
    engine: Engine
    lake: Lake
    # Holds files that are needed only until the job ends.
    scratch_folder: str
    # The approximate bytes of spans that one task holds in memory.
    batch_weight: int

    def sql(self, select: str) -> Frame:
        return self.engine.sql(select)

    def materialise(self, frame: Frame, schema: pa.Schema) -> tuple[Frame, int]:
        """Save a frame to the scratch folder, and return the saved frame and its number of rows.

        The rows are then computed only once, and survive the loss of a worker.
        """
        task = partial(save_tables, self.lake, self.scratch_folder, schema)
        saved = self.engine.collect(self.engine.map_partitions(frame, task, SAVED_FILES))
        files = [row["file"] for row in saved]
        saved_frame = self.engine.flat_map(files, partial(fact_files.read, self.lake), schema)
        return saved_frame, sum(row["rows"] for row in saved)


def save_tables(
    lake: Lake, folder: str, schema: pa.Schema, tables: Iterable[pa.Table]
) -> Iterator[pa.Table]:
    """Write tables to a new file, and yield its name and row count unless it would be empty."""
    name = f"{folder}/{secrets.token_hex(8)}.parquet"
    if rows := fact_files.write(
        lake, name, (table.select(schema.names).cast(schema) for table in tables)
    ):
        yield pa.table([[name], [rows]], schema=SAVED_FILES)

"""What one job works with: an engine, and a folder of its own in the lake."""

import secrets
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from hoptrace_analysis.facts.tables import INT, TEXT
from hoptrace_collector.lake import fact_files
from hoptrace_collector.lake.job.engine import Engine, Frame
from hoptrace_collector.lake.storage import Lake

SAVED = pa.schema({"file": TEXT, "rows": INT})


@dataclass(frozen=True, slots=True)
class Workspace:
    engine: Engine
    lake: Lake
    # For what is needed only until the job ends.
    scratch: str
    batch_weight: int

    def sql(self, select: str) -> Frame:
        return self.engine.sql(select)

    def keep(self, frame: Frame, schema: pa.Schema) -> tuple[Frame, int]:
        """The same rows, worked out once and safe from the loss of a worker, and their number."""
        task = partial(save, self.lake, self.scratch, schema)
        saved = self.engine.collect(self.engine.apply(frame, task, SAVED))
        files = [each["file"] for each in saved]
        kept = self.engine.spread(files, partial(fact_files.read, self.lake), schema)
        return kept, sum(each["rows"] for each in saved)


def save(
    lake: Lake, folder: str, schema: pa.Schema, tables: Iterable[pa.Table]
) -> Iterator[pa.Table]:
    name = f"{folder}/{secrets.token_hex(8)}.parquet"
    if rows := fact_files.write(
        lake, name, (each.select(schema.names).cast(schema) for each in tables)
    ):
        yield pa.table([[name], [rows]], schema=SAVED)

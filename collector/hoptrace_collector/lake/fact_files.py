"""Reads and writes Parquet files of facts, one row group at a time."""

import itertools
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from hoptrace_collector.lake.batches import concat_in_batches
from hoptrace_collector.lake.snapshots import DamagedFactsError
from hoptrace_collector.lake.storage import Lake

_GROUP_ROWS = 32_768
_GROUP_BYTES = 16 * 2**20


def write(lake: Lake, name: str, tables: Iterable[pa.Table]) -> int:
    """Write the tables to one file, and return the number of rows. No rows means no file."""
    groups = concat_in_batches(tables, _GROUP_BYTES, _GROUP_ROWS)
    if (first := next(groups, None)) is None:
        return 0
    rows = 0
    with (
        lake.open_for_writing(name) as file,
        pq.ParquetWriter(file, first.schema, compression="zstd") as writer,
    ):
        for group in itertools.chain([first], groups):
            writer.write_table(group)
            rows += len(group)
    return rows


def read(lake: Lake, name: str, columns: list[str] | None = None) -> Iterator[pa.Table]:
    with lake.translate_errors("read"), lake.filesystem.open_input_file(lake.path(name)) as source:
        try:
            file = pq.ParquetFile(source)
            for group in range(file.num_row_groups):
                yield file.read_row_group(group, columns, use_threads=False)
        except (pa.ArrowException, OSError) as error:
            raise DamagedFactsError(
                f"cannot read {lake.address}/{name} ({' '.join(str(error).split())}); "
                "if it is damaged, delete it and run `hoptrace attribute` again"
            ) from None

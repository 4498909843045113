"""Reads and writes files of facts, a piece at a time."""

import itertools
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from hoptrace_collector.lake.snapshots import DamagedError
from hoptrace_collector.lake.storage import Lake

_GROUP_ROWS = 32_768
_GROUP_BYTES = 16 * 2**20


def write(lake: Lake, name: str, tables: Iterable[pa.Table]) -> int:
    """Returns the number of rows. With none, there is no file."""
    groups = in_lots(tables, _GROUP_BYTES, _GROUP_ROWS)
    if (first := next(groups, None)) is None:
        return 0
    rows = 0
    with (
        lake.writing(name) as file,
        pq.ParquetWriter(file, first.schema, compression="zstd") as writer,
    ):
        for group in itertools.chain([first], groups):
            writer.write_table(group)
            rows += len(group)
    return rows


def read(lake: Lake, name: str) -> Iterator[pa.Table]:
    with lake.reaching("read"), lake.filesystem.open_input_file(lake.path(name)) as source:
        try:
            file = pq.ParquetFile(source)
            for group in range(file.num_row_groups):
                yield file.read_row_group(group, use_threads=False)
        except (pa.ArrowException, OSError) as error:
            raise DamagedError(
                f"cannot read {lake.address}/{name} ({' '.join(str(error).split())}); "
                "if it is damaged, delete it and run `hoptrace attribute` again"
            ) from None


def in_lots(tables: Iterable[pa.Table], size: int, rows: int) -> Iterator[pa.Table]:
    """Puts tables together until they have that many bytes or rows. No lot is empty."""
    held: list[pa.Table] = []
    held_size = held_rows = 0
    for table in filter(len, tables):
        held.append(table)
        held_size, held_rows = held_size + table.nbytes, held_rows + len(table)
        if held_size >= size or held_rows >= rows:
            yield pa.concat_tables(held)
            held, held_size, held_rows = [], 0, 0
    if held:
        yield pa.concat_tables(held)

"""The lake's source of truth: Parquet files of spans, in one folder for each day.

docs/scaling.md describes the format. A file never changes once it is written. The same span may be
in several files, or several times in one file.
"""

import hashlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from datetime import date, timedelta

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.model.span import Span
from hoptrace_collector.lake.batches import concat_in_batches
from hoptrace_collector.lake.storage import Lake
from hoptrace_collector.store.rows import split_by_size, to_spans, with_sizes

FOLDER = "spans"
# Holds span files that are about to replace others, and replaced ones that readers may still need.
STANDBY_FOLDER = "_standby"
DAMAGE_FIX = "if a file of spans is damaged, restore it or move it out of the lake"
# Written out in full, so that a change to the store cannot change the lake's format.
SCHEMA = pa.schema(
    {
        "trace_id": pa.string(),
        "span_id": pa.string(),
        "parent_span_id": pa.string(),
        "name": pa.string(),
        "start_ns": pa.int64(),
        "end_ns": pa.int64(),
        "kind": pa.int8(),
        "status_code": pa.int8(),
        "status_message": pa.string(),
        "scope": pa.string(),
        "attributes": pa.string(),
        "events": pa.string(),
        "links": pa.string(),
        "resource": pa.string(),
        "extra": pa.string(),
    }
)
_REQUIRED_COLUMNS = [
    "trace_id",
    "span_id",
    "name",
    "start_ns",
    "end_ns",
    "kind",
    "status_code",
    "scope",
]
_DICTIONARY_COLUMNS = ["trace_id", "name", "kind", "status_code", "scope", "resource", "extra"]
_DAY_NS = 86_400 * 10**9
_GROUP_ROWS = 4096
_CHUNK_BYTES = 8 * 2**20


class UnreadableSpanFileError(HoptraceError):
    """A span file is damaged, or does not contain spans."""


def list_files(lake: Lake) -> dict[str, int]:
    """Return the size of each span file, by name. Hidden files are skipped, as Spark skips them."""
    return {
        name: file.size
        for name, file in lake.files(FOLDER).items()
        if name.endswith(".parquet") and "/." not in name and "/_" not in name
    }


def standby_name(name: str) -> str:
    return f"{STANDBY_FOLDER}/{name.rpartition('/')[2]}"


def locate(lake: Lake, names: Collection[str], listed: Collection[str]) -> dict[str, str]:
    """Return where each of these files is, if it exists. `listed` is from `list_files`."""
    found = {name: name for name in names if name in listed}
    if len(found) < len(names):
        standby = lake.files(STANDBY_FOLDER)
        found |= {name: moved for name in names if (moved := standby_name(name)) in standby}
        # A new file may have left the standby folder between the two listings.
        found |= {name: name for name in list_files(lake) if name in names}
    return found


def write(lake: Lake, spans: pa.Table) -> int:
    """Write one file for each day, and return the number of files.

    Files are named by their content, so writing the same spans again changes nothing.
    """
    spans = spans.select(SCHEMA.names).cast(SCHEMA)
    days = pc.divide(spans["start_ns"], _DAY_NS)
    distinct_days = pc.unique(days).to_pylist()
    for day in distinct_days:
        sink = pa.BufferOutputStream()
        write_row_groups(
            sink, [spans.filter(pc.equal(days, day)) if len(distinct_days) > 1 else spans]
        )
        content = sink.getvalue()
        name = hashlib.sha256(content).hexdigest()[:32]
        lake.put(f"{FOLDER}/day={date(1970, 1, 1) + timedelta(day)}/{name}.parquet", content)
    return len(distinct_days)


def write_row_groups(sink: pa.NativeFile, tables: Iterable[pa.Table]) -> int:
    """Write spans in row groups that are small enough to read at once, and return their number."""
    count = 0
    with pq.ParquetWriter(
        sink,
        SCHEMA,
        compression="zstd",
        use_dictionary=_DICTIONARY_COLUMNS,
        write_statistics=["trace_id", "start_ns", "end_ns"],
        write_page_checksum=True,
    ) as writer:
        for spans in concat_in_batches(tables, _CHUNK_BYTES, _GROUP_ROWS):
            for group in split_by_size(with_sizes(spans), _CHUNK_BYTES):
                writer.write_table(group.select(SCHEMA.names), _GROUP_ROWS)
            count += len(spans)
    return count


def read(lake: Lake, name: str, trace_ids: pa.Array | None = None) -> Iterator[pa.Table]:
    """Yield a file in chunks of limited size, skipping row groups with none of `trace_ids`."""
    with _open_file(lake, name) as file:
        for group in range(file.num_row_groups):
            if trace_ids is not None:
                group_ids = file.read_row_group(group, ["trace_id"], use_threads=False)["trace_id"]
                if not pc.any(pc.is_in(group_ids, trace_ids)).as_py():
                    continue
            rows = max(1, _CHUNK_BYTES // _mean_span_bytes(file, group))
            for chunk in file.iter_batches(rows, [group], SCHEMA.names, use_threads=False):
                yield _cast_to_schema(pa.table(chunk))


def parse_spans(lake: Lake, name: str, rows: pa.Table) -> list[Span]:
    """Convert rows that were read from the file `name`, which is named in any error."""
    try:
        return to_spans(rows)
    except ValueError as error:
        raise _unreadable_error(
            lake, name, f"a span's text or JSON is not valid: {error}"
        ) from None


def _mean_span_bytes(file: pq.ParquetFile, group: int) -> int:
    metadata = file.metadata.row_group(group)
    return int(metadata.total_byte_size // max(metadata.num_rows, 1) + 1)


def _cast_to_schema(table: pa.Table) -> pa.Table:
    """Validate rows and cast them to `SCHEMA`, since another program may have widened the types."""
    for name in set(_REQUIRED_COLUMNS).intersection(table.column_names):
        if table[name].null_count:
            raise pa.ArrowInvalid(f"a span has no {name}")
    return table.cast(pa.schema(map(SCHEMA.field, table.column_names)))


@contextmanager
def _open_file(lake: Lake, name: str) -> Iterator[pq.ParquetFile]:
    with lake.translate_errors("read"), _open_source(lake, name) as source:
        try:
            file = pq.ParquetFile(source, page_checksum_verification=True)
            if missing := set(SCHEMA.names).difference(file.schema_arrow.names):
                raise pa.ArrowInvalid(f"it has no column {min(missing)}")
            yield file
        except (pa.ArrowException, OSError) as error:
            raise _unreadable_error(lake, name, str(error)) from None


def _open_source(lake: Lake, name: str) -> pa.NativeFile:
    try:
        return lake.filesystem.open_input_file(lake.path(name))
    except FileNotFoundError:
        if not lake.exists(standby_name(name)):
            raise
        return lake.filesystem.open_input_file(lake.path(standby_name(name)))


def _unreadable_error(lake: Lake, name: str, cause: str) -> UnreadableSpanFileError:
    return UnreadableSpanFileError(
        f"cannot read spans from {lake.address}/{name} ({' '.join(cause.split())}); {DAMAGE_FIX}"
    )

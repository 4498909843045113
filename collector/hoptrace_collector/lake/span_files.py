"""The lake's record: Parquet files of spans, a folder for each day. docs/scaling.md has the format.

A file never changes. A span may be in several files, or in one several times.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, timedelta

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.model.span import Span
from hoptrace_collector.lake.storage import Lake
from hoptrace_collector.store.rows import to_spans

FOLDER = "spans"
REMEDY = "if a file of spans is damaged, restore it or move it out of the lake"
# Spelled out, so that no change to the store can change the lake's format.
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
_REQUIRED = ["trace_id", "span_id", "name", "start_ns", "end_ns", "kind", "status_code", "scope"]
_REPETITIVE = ["trace_id", "name", "kind", "status_code", "scope", "resource", "extra"]
_DAY_NS = 86_400 * 10**9
_GROUP_ROWS = 4096
_PIECE_BYTES = 8 * 2**20


class UnreadableError(HoptraceError):
    """One file is damaged, or does not hold spans."""


def files(lake: Lake) -> dict[str, int]:
    """Their sizes, by name. Hidden ones are passed over, as Spark passes them over."""
    return {
        name: file.size
        for name, file in lake.files(FOLDER).items()
        if name.endswith(".parquet") and "/." not in name and "/_" not in name
    }


def write(lake: Lake, spans: pa.Table) -> int:
    """Returns the number of files: one for each day. Writing the same again changes nothing."""
    spans = spans.select(SCHEMA.names).cast(SCHEMA)
    days = pc.divide(spans["start_ns"], _DAY_NS)
    distinct_days = pc.unique(days).to_pylist()
    for day in distinct_days:
        sink = pa.BufferOutputStream()
        pq.write_table(
            spans.filter(pc.equal(days, day)) if len(distinct_days) > 1 else spans,
            sink,
            row_group_size=_GROUP_ROWS,
            compression="zstd",
            use_dictionary=_REPETITIVE,
            write_statistics=["trace_id", "start_ns", "end_ns"],
            write_page_checksum=True,
        )
        content = sink.getvalue()
        name = hashlib.sha256(content).hexdigest()[:32]
        lake.put(f"{FOLDER}/day={date(1970, 1, 1) + timedelta(day)}/{name}.parquet", content)
    return len(distinct_days)


def outlines(lake: Lake, name: str) -> Iterator[tuple[pa.Table, int]]:
    """For each group of rows, its trace ids and starts, and the mean size of its spans."""
    with _opened(lake, name) as file:
        for group in range(file.num_row_groups):
            outline = file.read_row_group(group, ["trace_id", "start_ns"], use_threads=False)
            yield _conformed(outline), _span_bytes(file, group)


def read(lake: Lake, name: str, trace_ids: pa.Array | None = None) -> Iterator[pa.Table]:
    """The file in pieces of bounded size. Stretches with none of `trace_ids` may be left out."""
    with _opened(lake, name) as file:
        for group in range(file.num_row_groups):
            if trace_ids is not None:
                held = file.read_row_group(group, ["trace_id"], use_threads=False)["trace_id"]
                if not pc.any(pc.is_in(held, trace_ids)).as_py():
                    continue
            rows = max(1, _PIECE_BYTES // _span_bytes(file, group))
            for piece in file.iter_batches(rows, [group], SCHEMA.names, use_threads=False):
                yield _conformed(pa.table(piece))


def spans_in(lake: Lake, name: str, rows: pa.Table) -> list[Span]:
    """`rows` were read from that file."""
    try:
        return to_spans(rows)
    except ValueError as error:
        raise _unreadable(lake, name, f"a span's text or JSON is not valid: {error}") from None


def _span_bytes(file: pq.ParquetFile, group: int) -> int:
    about = file.metadata.row_group(group)
    return int(about.total_byte_size // max(about.num_rows, 1) + 1)


def _conformed(table: pa.Table) -> pa.Table:
    """A file that another program has rewritten may have wider types."""
    for name in set(_REQUIRED).intersection(table.column_names):
        if table[name].null_count:
            raise pa.ArrowInvalid(f"a span has no {name}")
    return table.cast(pa.schema(map(SCHEMA.field, table.column_names)))


@contextmanager
def _opened(lake: Lake, name: str) -> Iterator[pq.ParquetFile]:
    with lake.reaching("read"), lake.filesystem.open_input_file(lake.path(name)) as source:
        try:
            file = pq.ParquetFile(source, page_checksum_verification=True)
            if missing := set(SCHEMA.names).difference(file.schema_arrow.names):
                raise pa.ArrowInvalid(f"it has no column {min(missing)}")
            yield file
        except (pa.ArrowException, OSError) as error:
            raise _unreadable(lake, name, str(error)) from None


def _unreadable(lake: Lake, name: str, cause: str) -> UnreadableError:
    return UnreadableError(
        f"cannot read spans from {lake.address}/{name} ({' '.join(cause.split())}); {REMEDY}"
    )

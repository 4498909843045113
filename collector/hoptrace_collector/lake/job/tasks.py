"""The tasks that an engine distributes.

Each attempt writes its files under a new name, so running a task twice is harmless.
"""

import secrets
from collections.abc import Iterable, Iterator
from dataclasses import asdict

import pyarrow as pa
import pyarrow.compute as pc

from hoptrace._pricing.custom_prices import CustomPrices
from hoptrace_analysis import gc_pause
from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.facts import batch
from hoptrace_analysis.facts.tables import BOOL, INT, TEXT
from hoptrace_analysis.model.span import Span, deduplicate
from hoptrace_collector.lake import fact_files, span_files
from hoptrace_collector.lake.job.engine import key_ranges
from hoptrace_collector.lake.snapshots import TABLES, TRACE_LOCATIONS, Part, Versions
from hoptrace_collector.lake.storage import Lake
from hoptrace_collector.store import rows

# Spans are shuffled as packets of serialised Arrow, which an engine moves without parsing them.
PACKETS = pa.schema({"batch": INT, "file": TEXT, "packet": pa.binary()})
# These columns must match the fields of `Part`, which is converted by name in both directions.
PARTS = pa.schema(
    {"folder": TEXT, "name": TEXT, "tables": pa.list_(TEXT)}
    | dict.fromkeys(("weight", "first_ns", "last_ns"), INT)
    | {"has_lone_calls": BOOL}
)
_NODE_COLUMNS = pa.schema({"part": TEXT, "node": TEXT, "is_new": BOOL})
# A span's weight is the size of its text plus this overhead.
_SPAN_OVERHEAD_BYTES = 1024


def locate_traces(lake: Lake, file: str) -> Iterator[pa.Table]:
    """Yield the traces in a span file, each with its weight and time range."""
    for starts, span_bytes in span_files.read_trace_starts(lake, file):
        yield _trace_locations(file, starts, span_bytes)


def _trace_locations(file: str, spans: pa.Table, span_bytes: int) -> pa.Table:
    by_trace = spans.group_by("trace_id", use_threads=False).aggregate(
        [([], "count_all"), ("start_ns", "min"), ("start_ns", "max")]
    )
    weights = pc.multiply(by_trace["count_all"], span_bytes + _SPAN_OVERHEAD_BYTES)
    times = by_trace["start_ns_min"], by_trace["start_ns_max"]
    return pa.table(
        [by_trace["trace_id"], pa.repeat(file, len(by_trace)), weights, *times],
        schema=TRACE_LOCATIONS,
    )


def fetch_spans(lake: Lake, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Take the requests for one span file, and yield its spans in packets for each batch."""
    requests = pa.concat_tables(tables)
    file = requests["file"][0].as_py()
    requests = requests.drop_columns("file")
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    for chunk in span_files.read(lake, file, requests["trace_id"].combine_chunks()):
        numbered = pa.table({"trace_id": chunk["trace_id"], "row": pa.arange(0, len(chunk))})
        wanted = numbered.join(requests, "trace_id", join_type="inner", use_threads=False)
        for ordered in wanted.sort_by("batch").combine_chunks().to_batches():
            for batch_number, key_range in key_ranges(ordered, "batch"):
                spans = chunk.take(ordered["row"][key_range])
                spans = spans.append_column("is_reference", ordered["is_reference"][key_range])
                sink = pa.BufferOutputStream()
                with pa.ipc.new_stream(sink, spans.schema, options=options) as packet:
                    packet.write_table(spans)
                yield pa.table(
                    [[batch_number], [file], [sink.getvalue().to_pybytes()]], schema=PACKETS
                )


def derive_part(
    lake: Lake, folder: str, versions: Versions, prices: CustomPrices, packets: Iterator[pa.Table]
) -> Iterator[pa.Table]:
    """Attribute the packets of one batch, write the facts as a part, and yield its row."""
    if Versions.current(versions.custom_prices) != versions:
        raise HoptraceError(
            "a worker has another version of hoptrace or of genai-prices; "
            "install the same versions on every machine"
        )
    with gc_pause.gc_paused():
        tables = _compute_tables(lake, packets, prices)
    name = secrets.token_hex(8)
    time_columns = [
        tables["traces"]["run_start_ns"],
        *tables["call_keys"].select(["start_ns", "end_ns"]),
    ]
    times = pc.min_max(
        pa.chunked_array([chunk for column in time_columns for chunk in column.chunks])
    )
    weight = pc.sum(tables["lake_places"]["weight"]).as_py()
    has_lone_calls = bool(pc.any(tables["call_keys"]["is_lone"]).as_py())
    part = Part(
        folder, name, [], weight, times["min"].as_py(), times["max"].as_py(), has_lone_calls
    )
    yield _write_part(lake, part, {table: [content] for table, content in tables.items()})


def _compute_tables(
    lake: Lake, packets: Iterator[pa.Table], prices: CustomPrices
) -> dict[str, pa.Table]:
    all_spans: list[Span] = []
    locations: list[pa.Table] = []
    reference_only: set[str] = set()
    for row in (row for table in packets for row in table.to_pylist()):
        spans = pa.ipc.open_stream(row["packet"]).read_all()
        all_spans += span_files.parse_spans(lake, row["file"], spans)
        locations.append(_trace_locations(row["file"], spans, spans.nbytes // len(spans)))
        reference_only.update(spans["trace_id"].filter(spans["is_reference"]).to_pylist())
    distinct = deduplicate(all_spans)
    tables = batch.compute_facts(batch.read_traces(distinct), reference_only, prices)
    runs = tables["traces"].select(["run_id", "run_start_ns", "trace_id"])
    all_locations = pa.concat_tables(locations)
    starts = all_locations.group_by("trace_id", use_threads=False).aggregate(
        [("first_ns", "min"), ("last_ns", "max")]
    )
    seqs = starts.rename_columns({"first_ns_min": "first_seq", "last_ns_max": "last_seq"})
    joins = {
        "traces": (tables["traces"], seqs),
        "lake_places": (runs, all_locations),
        "lake_repeats": (runs, rows.to_table(_duplicated_spans(all_spans, distinct))),
    }
    for name, (left, right) in joins.items():
        joined = left.join(right, "trace_id", join_type="inner", use_threads=False)
        tables[name] = joined.select(TABLES[name].names).cast(TABLES[name]).sort_by("run_start_ns")
    return tables


def _duplicated_spans(all_spans: list[Span], distinct: list[Span]) -> list[Span]:
    """Return the retained copy of each span that occurs more than once."""
    if len(distinct) == len(all_spans):
        return []
    refs = {(span.trace_id, span.span_id) for span in set(all_spans).difference(distinct)}
    return [span for span in distinct if (span.trace_id, span.span_id) in refs]


def key_schema(table: str) -> pa.Schema:
    return pa.schema([*TABLES[table], *_NODE_COLUMNS])


def read_keys(lake: Lake, table: str, source: tuple[Part, bool]) -> Iterator[pa.Table]:
    """Yield one table's rows with their part and node. `source` is (part, whether it is new)."""
    part, is_new = source
    for chunk in fact_files.read(lake, part.file(table)):
        nodes = pc.binary_join_element_wise(part.name, chunk["run_id"], "/")
        node_columns = [pa.repeat(part.name, len(chunk)), nodes, pa.repeat(is_new, len(chunk))]
        yield pa.table([*chunk.columns, *node_columns], key_schema(table).names)


def merge_parts(
    lake: Lake, folder: str, sources: list[tuple[Part, str | None]]
) -> Iterator[pa.Table]:
    """Merge several parts into one, and yield its row.

    Each source is a part and, if some of its runs are outdated, the file that lists those runs.
    """
    outdated_runs = {
        part.name: pa.concat_tables(fact_files.read(lake, file))["run_id"].combine_chunks()
        for part, file in sources
        if file is not None
    }
    parts = [part for part, _ in sources]

    def current_rows(table: str) -> Iterator[pa.Table]:
        for part in parts:
            for chunk in fact_files.read(lake, part.file(table)) if table in part.tables else ():
                if part.name in outdated_runs:
                    chunk = chunk.filter(
                        pc.invert(pc.is_in(chunk["run_id"], outdated_runs[part.name]))
                    )
                yield chunk

    weight = sum(pc.sum(chunk["weight"]).as_py() or 0 for chunk in current_rows("lake_places"))
    if weight:
        times = min(part.first_ns for part in parts), max(part.last_ns for part in parts)
        has_lone_calls = any(part.has_lone_calls for part in parts)
        merged = Part(folder, secrets.token_hex(8), [], weight, *times, has_lone_calls)
        yield _write_part(lake, merged, {table: current_rows(table) for table in TABLES})


def _write_part(lake: Lake, part: Part, tables: dict[str, Iterable[pa.Table]]) -> pa.Table:
    """Write a part's tables, and return its row, which lists the tables that had any rows."""
    written = [
        name for name, chunks in tables.items() if fact_files.write(lake, part.file(name), chunks)
    ]
    return pa.Table.from_pylist([asdict(part) | {"tables": written}], PARTS)

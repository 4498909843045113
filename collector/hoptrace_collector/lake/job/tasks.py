"""The tasks that an engine distributes.

Each attempt writes its files under a new name, so running a task twice is harmless.
"""

import pickle
import secrets
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from tempfile import TemporaryFile
from typing import IO

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from hoptrace_analysis import gc_pause
from hoptrace_analysis.attribution.settings import Settings
from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.facts import batch
from hoptrace_analysis.facts.tables import BOOL, INT, TEXT
from hoptrace_analysis.model.span import Span, deduplicate
from hoptrace_collector.lake import fact_files, span_files
from hoptrace_collector.lake.job.engine import key_ranges
from hoptrace_collector.lake.snapshots import TABLES, TRACE_LOCATIONS, Part, Versions
from hoptrace_collector.lake.storage import Lake
from hoptrace_collector.store import rows
from hoptrace_collector.store.prompts.write import abridge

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
    for spans in span_files.read(lake, file):
        yield _trace_locations(file, spans, rows.with_sizes(spans)["bytes"])


def _trace_locations(file: str, spans: pa.Table, sizes: pa.Array | pa.ChunkedArray) -> pa.Table:
    weighted = spans.append_column("weight", pc.add(sizes, _SPAN_OVERHEAD_BYTES))
    by_trace = weighted.group_by("trace_id", use_threads=False).aggregate(
        [("weight", "sum"), ("start_ns", "min"), ("start_ns", "max")]
    )
    times = by_trace["start_ns_min"], by_trace["start_ns_max"]
    return pa.table(
        [by_trace["trace_id"], pa.repeat(file, len(by_trace)), by_trace["weight_sum"], *times],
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
    lake: Lake, folder: str, versions: Versions, settings: Settings, packets: Iterator[pa.Table]
) -> Iterator[pa.Table]:
    """Attribute the packets of one batch, write the facts as a part, and yield its row."""
    if Versions.current(versions.custom_prices, versions.findings) != versions:
        raise HoptraceError(
            "a worker has another version of hoptrace or of genai-prices; "
            "install the same versions on every machine"
        )
    with TemporaryFile() as spool:
        with gc_pause.gc_paused():
            tables, is_repeat = _compute_tables(lake, packets, settings, spool)
        contents: dict[str, Iterable[pa.Table]] = {name: [tables[name]] for name in tables}
        contents["lake_repeats"] = _read_repeats(spool, is_repeat, tables["traces"])
        yield _write_part(lake, _describe_part(folder, tables), contents)


def _describe_part(folder: str, tables: dict[str, pa.Table]) -> Part:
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
    return Part(
        folder, name, [], weight, times["min"].as_py(), times["max"].as_py(), has_lone_calls
    )


def _compute_tables(
    lake: Lake, packets: Iterator[pa.Table], settings: Settings, spool: IO[bytes]
) -> tuple[dict[str, pa.Table], list[bool]]:
    """Return the facts, and for each span whether it is the copy to use of a repeated span.

    Long prompts are dropped from memory as they are read. The whole packets go to `spool`.
    """
    all_spans: list[Span] = []
    locations: list[pa.Table] = []
    reference_only: set[str] = set()
    for row in (row for table in packets for row in table.to_pylist()):
        pickle.dump(row["packet"], spool)
        spans = pa.ipc.open_stream(row["packet"]).read_all()
        parsed, abridged_rows = abridge(span_files.parse_spans(lake, row["file"], spans))
        sizes = rows.with_sizes(spans)["bytes"].to_pylist()
        for index in abridged_rows:
            sizes[index] = len(orjson.dumps(parsed[index]))
        all_spans += parsed
        locations.append(_trace_locations(row["file"], spans, pa.array(sizes)))
        reference_only.update(spans["trace_id"].filter(spans["is_reference"]).to_pylist())
    distinct = deduplicate(all_spans)
    tables = batch.compute_facts(batch.read_traces(distinct), reference_only, settings)
    runs = tables["traces"].select(["run_id", "run_start_ns", "trace_id"])
    all_locations = pa.concat_tables(locations)
    starts = all_locations.group_by("trace_id", use_threads=False).aggregate(
        [("first_ns", "min"), ("last_ns", "max")]
    )
    seqs = starts.rename_columns({"first_ns_min": "first_seq", "last_ns_max": "last_seq"})
    joins = {
        "traces": (tables["traces"], seqs),
        "lake_places": (runs, all_locations),
    }
    for name, (left, right) in joins.items():
        joined = left.join(right, "trace_id", join_type="inner", use_threads=False)
        tables[name] = joined.select(TABLES[name].names).cast(TABLES[name]).sort_by("run_start_ns")
    return tables, _mark_repeats(all_spans, distinct)


def _mark_repeats(all_spans: list[Span], distinct: list[Span]) -> list[bool]:
    if len(distinct) == len(all_spans):
        return []
    unused = set(all_spans).difference(distinct)
    refs = {(span.trace_id, span.span_id) for span in unused}
    return [span not in unused and (span.trace_id, span.span_id) in refs for span in all_spans]


def _read_repeats(spool: IO[bytes], is_repeat: list[bool], traces: pa.Table) -> Iterator[pa.Table]:
    """Yield the marked spans of the spooled packets, with their prompts and their runs."""
    runs, schema = traces.select(["run_id", "run_start_ns", "trace_id"]), TABLES["lake_repeats"]
    spool.seek(0)
    done = 0
    while done < len(is_repeat):
        spans = pa.ipc.open_stream(pickle.load(spool)).read_all()
        if repeats := spans.filter(is_repeat[done : done + len(spans)]):
            joined = runs.join(repeats, "trace_id", join_type="inner", use_threads=False)
            yield joined.select(schema.names).cast(schema)
        done += len(spans)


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
    lake: Lake, folder: str, replaced: dict[str, str | None], sources: list[tuple[Part, str | None]]
) -> Iterator[pa.Table]:
    """Merge several parts into one, and yield its row.

    Each source is a part and, if some of its runs are outdated, the file that lists those runs.
    `replaced` gives the new names of span files.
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
                if table == "lake_places" and replaced:
                    files = [replaced.get(name, name) for name in chunk["file"].to_pylist()]
                    position = chunk.schema.get_field_index("file")
                    chunk = chunk.set_column(position, "file", pa.array(files, TEXT))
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

"""The work that an engine shares out. Each attempt writes under a name of its own."""

import secrets
from collections.abc import Iterable, Iterator
from dataclasses import asdict

import pyarrow as pa
import pyarrow.compute as pc

from hoptrace_analysis import gc_pause
from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.facts import batch
from hoptrace_analysis.facts.tables import BOOL, INT, TEXT
from hoptrace_analysis.model.span import Span, deduplicate
from hoptrace_analysis.pricing.custom_prices import CustomPrices
from hoptrace_collector.lake import fact_files, span_files
from hoptrace_collector.lake.job.engine import stretches
from hoptrace_collector.lake.snapshots import PLACES, TABLES, Part, Versions
from hoptrace_collector.lake.storage import Lake
from hoptrace_collector.store import rows

# Spans are shuffled as packets of Arrow, which an engine moves without looking inside.
PACKETS = pa.schema({"batch": INT, "file": TEXT, "packet": pa.binary()})
PARTS = pa.schema(
    {"folder": TEXT, "name": TEXT, "tables": pa.list_(TEXT)}
    | dict.fromkeys(("weight", "first_ns", "last_ns"), INT)
    | {"has_lone_calls": BOOL}
)
_NODE = pa.schema({"part": TEXT, "node": TEXT, "is_fresh": BOOL})
# A span weighs its text and this much more.
_SPAN_WEIGHT = 1024


def locate(lake: Lake, file: str) -> Iterator[pa.Table]:
    for outline, span_bytes in span_files.outlines(lake, file):
        yield _places(file, outline, span_bytes)


def _places(file: str, spans: pa.Table, span_bytes: int) -> pa.Table:
    found = spans.group_by("trace_id", use_threads=False).aggregate(
        [([], "count_all"), ("start_ns", "min"), ("start_ns", "max")]
    )
    weights = pc.multiply(found["count_all"], span_bytes + _SPAN_WEIGHT)
    times = found["start_ns_min"], found["start_ns_max"]
    return pa.table(
        [found["trace_id"], pa.repeat(file, len(found)), weights, *times], schema=PLACES
    )


def fetch(lake: Lake, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Takes the requests for one file, and gives its spans in a packet for each batch."""
    requests = pa.concat_tables(tables)
    file = requests["file"][0].as_py()
    requests = requests.drop_columns("file")
    packing = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    for piece in span_files.read(lake, file, requests["trace_id"].combine_chunks()):
        numbered = pa.table({"trace_id": piece["trace_id"], "row": pa.arange(0, len(piece))})
        wanted = numbered.join(requests, "trace_id", join_type="inner", use_threads=False)
        for ordered in wanted.sort_by("batch").combine_chunks().to_batches():
            for number, stretch in stretches(ordered, "batch"):
                spans = piece.take(ordered["row"][stretch])
                spans = spans.append_column("is_reference", ordered["is_reference"][stretch])
                sink = pa.BufferOutputStream()
                with pa.ipc.new_stream(sink, spans.schema, options=packing) as packet:
                    packet.write_table(spans)
                yield pa.table([[number], [file], [sink.getvalue().to_pybytes()]], schema=PACKETS)


def derive(
    lake: Lake, folder: str, versions: Versions, prices: CustomPrices, packets: Iterator[pa.Table]
) -> Iterator[pa.Table]:
    """Takes the packets of one batch, and writes its facts as a part."""
    if Versions.current(versions.own_prices) != versions:
        raise HoptraceError(
            "a worker has another version of hoptrace or of genai-prices; install the same on all"
        )
    with gc_pause.gc_paused():
        tables = _facts(lake, packets, prices)
    name = secrets.token_hex(8)
    moments = [
        tables["traces"]["run_start_ns"],
        *tables["call_keys"].select(["start_ns", "end_ns"]),
    ]
    times = pc.min_max(pa.chunked_array([chunk for each in moments for chunk in each.chunks]))
    weight = pc.sum(tables["lake_places"]["weight"]).as_py()
    is_lone = bool(pc.any(tables["call_keys"]["is_lone"]).as_py())
    part = Part(folder, name, [], weight, times["min"].as_py(), times["max"].as_py(), is_lone)
    yield _written(lake, part, {table: [held] for table, held in tables.items()})


def _facts(lake: Lake, packets: Iterator[pa.Table], prices: CustomPrices) -> dict[str, pa.Table]:
    records: list[Span] = []
    places: list[pa.Table] = []
    only_for_reference: set[str] = set()
    for row in (row for table in packets for row in table.to_pylist()):
        spans = pa.ipc.open_stream(row["packet"]).read_all()
        records += span_files.spans_in(lake, row["file"], spans)
        places.append(_places(row["file"], spans, spans.nbytes // len(spans)))
        only_for_reference.update(spans["trace_id"].filter(spans["is_reference"]).to_pylist())
    kept = deduplicate(records)
    tables = batch.compute_facts(batch.read_traces(kept), only_for_reference, prices)
    runs = tables["traces"].select(["run_id", "run_start_ns", "trace_id"])
    located = pa.concat_tables(places)
    starts = located.group_by("trace_id", use_threads=False).aggregate(
        [("first_ns", "min"), ("last_ns", "max")]
    )
    seqs = starts.rename_columns({"first_ns_min": "first_seq", "last_ns_max": "last_seq"})
    joins = {
        "traces": (tables["traces"], seqs),
        "lake_places": (runs, located),
        "lake_repeats": (runs, rows.to_table(_repeated(records, kept))),
    }
    for name, (left, right) in joins.items():
        joined = left.join(right, "trace_id", join_type="inner", use_threads=False)
        tables[name] = joined.select(TABLES[name].names).cast(TABLES[name]).sort_by("run_start_ns")
    return tables


def _repeated(records: list[Span], kept: list[Span]) -> list[Span]:
    if len(kept) == len(records):
        return []
    refs = {(span.trace_id, span.span_id) for span in set(records).difference(kept)}
    return [span for span in kept if (span.trace_id, span.span_id) in refs]


def key_schema(table: str) -> pa.Schema:
    return pa.schema([*TABLES[table], *_NODE])


def keys(lake: Lake, table: str, source: tuple[Part, bool]) -> Iterator[pa.Table]:
    """The rows of one table in a part, which is fresh or not, each with its node."""
    part, is_fresh = source
    for found in fact_files.read(lake, part.file(table)):
        nodes = pc.binary_join_element_wise(part.name, found["run_id"], "/")
        more = [pa.repeat(part.name, len(found)), nodes, pa.repeat(is_fresh, len(found))]
        yield pa.table([*found.columns, *more], key_schema(table).names)


def merge(lake: Lake, folder: str, sources: list[tuple[Part, str | None]]) -> Iterator[pa.Table]:
    """Makes one part of several. With each comes the file, if any, of its runs to leave out."""
    left_out = {
        part.name: pa.concat_tables(fact_files.read(lake, file))["run_id"].combine_chunks()
        for part, file in sources
        if file is not None
    }
    merged = [part for part, _ in sources]

    def current(table: str) -> Iterator[pa.Table]:
        for part in merged:
            for found in fact_files.read(lake, part.file(table)) if table in part.tables else ():
                if part.name in left_out:
                    found = found.filter(pc.invert(pc.is_in(found["run_id"], left_out[part.name])))
                yield found

    if weight := sum(pc.sum(each["weight"]).as_py() or 0 for each in current("lake_places")):
        times = min(part.first_ns for part in merged), max(part.last_ns for part in merged)
        is_lone = any(part.has_lone_calls for part in merged)
        whole = Part(folder, secrets.token_hex(8), [], weight, *times, is_lone)
        yield _written(lake, whole, {table: current(table) for table in TABLES})


def _written(lake: Lake, part: Part, tables: dict[str, Iterable[pa.Table]]) -> pa.Table:
    written = [
        name for name, found in tables.items() if fact_files.write(lake, part.file(name), found)
    ]
    return pa.Table.from_pylist([asdict(part) | {"tables": written}], PARTS)

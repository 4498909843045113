"""Attributes standalone traces: those that refer to no other trace, as most do not.

It needs no database. A worker process runs `_worker_main`, which attributes the jobs on its
standard input until that closes.
"""

import gc
import os
import pickle
import signal
import sys
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hoptrace._pricing import price_list
from hoptrace_analysis import no_pandas
from hoptrace_analysis.attribution.settings import NO_SETTINGS, Settings
from hoptrace_analysis.facts import batch
from hoptrace_analysis.model.span import JSON_FIELDS
from hoptrace_collector.store.derive.records import SpanRecords
from hoptrace_collector.store.rows import split_on_change

# Small enough to stay in the CPU cache, which saves a tenth of the time.
_PART_SPANS = 512


class AttributionResult(NamedTuple):
    facts: dict[str, pa.Table]
    superseded_seqs: list[int]
    # The traces that were skipped, because their runs may include other traces.
    non_standalone_ids: list[str]


def attribute(rows: pa.Table, settings: Settings) -> AttributionResult:
    """Attribute the standalone traces in `rows`, which must hold every stored row of each trace."""
    return combine(
        [_attribute_part(part, settings) for part in split(rows, rows.num_rows // _PART_SPANS)]
    )


def split(rows: pa.Table, parts: int) -> list[pa.Table]:
    """Split rows into about `parts` tables of complete traces.

    Traces keep their order of arrival, so that the facts stay roughly in time order.
    """
    if parts < 2:
        return [rows]
    trace_numbers = pc.index_in(rows["trace_id"], pc.unique(rows["trace_id"])).to_numpy()
    sizes = np.bincount(trace_numbers)
    part_numbers = ((np.cumsum(sizes) - sizes) * parts // rows.num_rows)[trace_numbers]
    if (np.diff(part_numbers) < 0).any():
        order = part_numbers.argsort(kind="stable")
        rows, part_numbers = rows.take(order), part_numbers[order]
    return list(split_on_change(rows, part_numbers))


def split_in_half(rows: pa.Table) -> list[pa.Table]:
    """Split rows into two tables with half of the traces each, or one if there is one trace."""
    trace_ids = pc.unique(rows["trace_id"])
    is_first = pc.is_in(rows["trace_id"], trace_ids[: len(trace_ids) // 2])
    return [part for part in (rows.filter(is_first), rows.filter(pc.invert(is_first))) if part]


def quarantine(rows: pa.Table, reason: str) -> AttributionResult:
    """Quarantine one trace: record `reason` in its facts without parsing its spans' JSON."""
    for name in JSON_FIELDS:
        rows = rows.set_column(
            rows.column_names.index(name), name, pa.nulls(len(rows), pa.string())
        )
    records = SpanRecords()
    records.add(rows)
    traces = records.read(records.unread_trace_ids())
    for trace in traces:
        trace.analysis_error = reason
    facts = records.add_seq_ranges(batch.compute_facts(traces, (), NO_SETTINGS))
    # Without their content, duplicate rows cannot be ranked, so all of them are kept.
    for name, bound in (("first_seq", pc.min), ("last_seq", pc.max)):
        position = facts["traces"].column_names.index(name)
        facts["traces"] = facts["traces"].set_column(position, name, [[bound(rows["seq"]).as_py()]])
    return AttributionResult(facts, [], [])


def combine(parts: list[AttributionResult]) -> AttributionResult:
    tables = {name: pa.concat_tables(p.facts[name] for p in parts) for name in parts[0].facts}
    return AttributionResult(
        {name: table.combine_chunks() for name, table in tables.items()},
        [seq for part in parts for seq in part.superseded_seqs],
        [trace_id for part in parts for trace_id in part.non_standalone_ids],
    )


def _attribute_part(rows: pa.Table, settings: Settings) -> AttributionResult:
    gc.collect(0)  # Free the previous part's objects.
    records = SpanRecords()
    records.add(rows)
    standalone, non_standalone_ids = [], []
    for trace in records.read(records.unread_trace_ids()):
        if batch.is_standalone(trace):
            standalone.append(trace)
        else:
            non_standalone_ids.append(trace.trace_id)
    facts = records.add_seq_ranges(batch.compute_facts(standalone, (), settings))
    return AttributionResult(
        facts, records.superseded_seqs(trace.trace_id for trace in standalone), non_standalone_ids
    )


def write_job(pipe: IO[bytes], rows: pa.Table, settings: Settings) -> None:
    pickle.dump(settings, pipe)
    # Pickling a slice would copy the whole table that it is a slice of.
    with pa.ipc.new_stream(pipe, rows.schema) as stream:
        stream.write_table(rows)
    pipe.flush()


def _read_job(pipe: IO[bytes]) -> tuple[pa.Table, Settings]:
    settings = pickle.load(pipe)
    return pa.ipc.open_stream(pipe).read_all(), settings


def _worker_main() -> None:
    # A signal to the process group is meant for the parent, which may still need this worker while
    # it shuts down.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.SIG_IGN)
    if hasattr(os, "nice"):
        os.nice(7)  # Acknowledging requests has priority.
    no_pandas.block_pandas_import()
    price_list.find(None, "gpt-4o")  # Load the price list while the worker is idle.
    gc.disable()
    gc.freeze()
    try:
        while True:
            pickle.dump(attribute(*_read_job(sys.stdin.buffer)), sys.stdout.buffer, protocol=5)
            sys.stdout.buffer.flush()
            gc.collect()
    except (EOFError, OSError, pickle.UnpicklingError, pa.ArrowInvalid):
        os._exit(0)

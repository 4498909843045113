"""Attributes the traces that point to no other, which are most. It needs no database.

As a program, it does so for the jobs on its standard input, until that ends.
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

from hoptrace_analysis import no_pandas
from hoptrace_analysis.facts import batch
from hoptrace_analysis.model.span import JSON_FIELDS
from hoptrace_analysis.pricing import price_list
from hoptrace_analysis.pricing.custom_prices import NO_CUSTOM_PRICES, CustomPrices
from hoptrace_collector.store.derive.records import Records
from hoptrace_collector.store.rows import stretches

# Small enough to stay in the processor's cache, which saves a tenth of the time.
_PART_SPANS = 512


class Attributed(NamedTuple):
    facts: dict[str, pa.Table]
    superseded_seqs: list[int]
    # The traces that were left out, since their runs may have others.
    others: list[str]


def attribute(rows: pa.Table, prices: CustomPrices) -> Attributed:
    """`rows` has every stored record of its traces."""
    return joined([_attribute(part, prices) for part in split(rows, rows.num_rows // _PART_SPANS)])


def split(rows: pa.Table, parts: int) -> list[pa.Table]:
    """Into whole traces, by their arrival, so that the facts stay in about the order of time."""
    if parts < 2:
        return [rows]
    numbers = pc.index_in(rows["trace_id"], pc.unique(rows["trace_id"])).to_numpy()
    sizes = np.bincount(numbers)
    owners = ((np.cumsum(sizes) - sizes) * parts // rows.num_rows)[numbers]
    if (np.diff(owners) < 0).any():
        order = owners.argsort(kind="stable")
        rows, owners = rows.take(order), owners[order]
    return list(stretches(rows, owners))


def halves(rows: pa.Table) -> list[pa.Table]:
    """With half of the traces in each, or just the one."""
    trace_ids = pc.unique(rows["trace_id"])
    is_first = pc.is_in(rows["trace_id"], trace_ids[: len(trace_ids) // 2])
    return [part for part in (rows.filter(is_first), rows.filter(pc.invert(is_first))) if part]


def set_aside(rows: pa.Table, fault: str) -> Attributed:
    """One trace, with none of what its spans say being read."""
    for name in JSON_FIELDS:
        rows = rows.set_column(
            rows.column_names.index(name), name, pa.nulls(len(rows), pa.string())
        )
    records = Records()
    records.add(rows)
    traces = records.read(records.unread())
    for trace in traces:
        trace.analysis_error = fault
    facts = records.placed(batch.compute_facts(traces, (), NO_CUSTOM_PRICES))
    # Without their content, there is no telling which of two records is the better. All stay.
    for name, bound in (("first_seq", pc.min), ("last_seq", pc.max)):
        at = facts["traces"].column_names.index(name)
        facts["traces"] = facts["traces"].set_column(at, name, [[bound(rows["seq"]).as_py()]])
    return Attributed(facts, [], [])


def joined(parts: list[Attributed]) -> Attributed:
    tables = {name: pa.concat_tables(p.facts[name] for p in parts) for name in parts[0].facts}
    return Attributed(
        {name: table.combine_chunks() for name, table in tables.items()},
        [seq for part in parts for seq in part.superseded_seqs],
        [trace_id for part in parts for trace_id in part.others],
    )


def _attribute(rows: pa.Table, prices: CustomPrices) -> Attributed:
    gc.collect(0)  # The part before this one.
    records = Records()
    records.add(rows)
    solitary, others = [], []
    for trace in records.read(records.unread()):
        if batch.is_standalone(trace):
            solitary.append(trace)
        else:
            others.append(trace.trace_id)
    facts = records.placed(batch.compute_facts(solitary, (), prices))
    return Attributed(facts, records.superseded(trace.trace_id for trace in solitary), others)


def write_job(pipe: IO[bytes], rows: pa.Table, prices: CustomPrices) -> None:
    pickle.dump(prices, pipe)
    # Pickled, a slice would bring the whole table with it.
    with pa.ipc.new_stream(pipe, rows.schema) as stream:
        stream.write_table(rows)
    pipe.flush()


def _read_job(pipe: IO[bytes]) -> tuple[pa.Table, CustomPrices]:
    prices = pickle.load(pipe)
    return pa.ipc.open_stream(pipe).read_all(), prices


def _serve() -> None:
    # A signal to the whole group is for the parent, which may still need this process to drain.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)
    if hasattr(os, "nice"):
        os.nice(7)  # Acknowledgements come first.
    no_pandas.block_pandas_import()
    price_list.find(None, "gpt-4o")  # Loads the list while there is nothing else to do.
    gc.disable()
    gc.freeze()
    try:
        while True:
            pickle.dump(attribute(*_read_job(sys.stdin.buffer)), sys.stdout.buffer, protocol=5)
            sys.stdout.buffer.flush()
            gc.collect()
    except (EOFError, OSError, pickle.UnpicklingError, pa.ArrowInvalid):
        os._exit(0)

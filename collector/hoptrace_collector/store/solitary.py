"""Attributes the traces that point to no other, which are most. It needs no database.

As a program, it does so for the jobs on its standard input, until that ends.
"""

import gc
import os
import pickle
import signal
import sys
from typing import NamedTuple

import pyarrow as pa

from hoptrace_analysis import batch, price_list
from hoptrace_analysis.price_book import PriceBook
from hoptrace_collector import no_pandas
from hoptrace_collector.store.records import Records


class Attributed(NamedTuple):
    facts: dict[str, pa.Table]
    superseded_seqs: list[int]
    # The traces that were left out, since their runs may have others.
    others: list[str]


def attribute(rows: pa.Table, prices: PriceBook) -> Attributed:
    """`rows` has every stored record of its traces."""
    records = Records()
    records.add(rows)
    solitary, others = [], []
    for trace in records.read(records.unread()):
        if batch.is_solitary(trace):
            solitary.append(trace)
        else:
            others.append(trace.trace_id)
    facts = records.placed(batch.facts_of(solitary, (), prices))
    return Attributed(facts, records.superseded(trace.trace_id for trace in solitary), others)


def _serve() -> None:
    # A signal to the whole group is for the parent, which may still need this process to drain.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)
    no_pandas.from_now_on()
    price_list.find(None, "gpt-4o")
    gc.disable()
    gc.freeze()
    try:
        while True:
            pickle.dump(attribute(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer, protocol=5)
            sys.stdout.buffer.flush()
            gc.collect()
    except (EOFError, BrokenPipeError, pickle.UnpicklingError):
        os._exit(0)

"""The SQL function that puts an abridged span's attributes together again."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing
from typing import Any

import pyarrow as pa
from duckdb import DuckDBPyConnection

from hoptrace_analysis.errors import HoptraceError
from hoptrace_collector import limits
from hoptrace_collector.store.prompts.chunks import text_ids
from hoptrace_collector.store.rows import id_table, registered

CREATE_MACRO = """
create or replace macro internal.whole_attributes(attributes, trace_id, seq, prompt) as if(
    prompt is null,
    attributes,
    join_chunks(trace_id, prompt.id, prompt.first_seq, seq, prompt.bytes)
)
"""
_SELECT = """
select trace_id, id, {column} from store.internal.chunks
where seq between {first} and {last} and {condition}
"""


def register(db: DuckDBPyConnection) -> None:
    def join_chunks(trace_ids: Any, roots: Any, first_seqs: Any, seqs: Any, sizes: Any) -> pa.Array:
        if sum(sizes.to_pylist()) > limits.memory_mb() * 2**20:
            raise MemoryError("Out of Memory")  # DuckDB needs them all at once.
        first, last = min(first_seqs.to_pylist()), max(seqs.to_pylist())
        with closing(db.cursor()) as cursor:
            spans = list(zip(trace_ids.to_pylist(), roots.to_pylist(), strict=True))
            return _join(cursor, spans, first, last)

    types: Any = ["varchar", "blob", "bigint", "bigint", "bigint"]
    options: Any = {"type": "arrow"}
    db.create_function("join_chunks", join_chunks, types, "varchar", **options)


def _join(
    db: DuckDBPyConnection, spans: list[tuple[str, bytes]], first: int, last: int
) -> pa.Array:
    def select(column: str, condition: str, wanted: pa.Table) -> dict[str, dict[bytes, bytes]]:
        sql = _SELECT.format(column=column, first=first, last=last, condition=condition)
        found: dict[str, dict[bytes, bytes]] = defaultdict(dict)
        with registered(db, "wanted", wanted):
            for trace_id, chunk_id, value in db.execute(sql).fetchall():
                found[trace_id][chunk_id] = value
        return found

    traces = id_table({trace_id for trace_id, _ in spans})
    lists = select("children", "children is not null and trace_id in (from wanted)", traces)
    parts = [list(text_ids(root, lists[trace_id])) for trace_id, root in spans]
    needed = pa.table({"id": pa.array(list(set[bytes]().union(*parts)), pa.binary())})
    texts = select("encode(text)", "id in (from wanted)", needed)
    try:
        return _to_strings(
            map(texts[trace_id].__getitem__, ids)
            for (trace_id, _), ids in zip(spans, parts, strict=True)
        )
    except KeyError:
        raise HoptraceError("a prompt was removed while it was being read; try again") from None


def _to_strings(values: Iterable[Iterable[bytes]]) -> pa.Array:
    """Build an array in one buffer, since a list of the joined values would double the memory."""
    data, offsets = bytearray(), [0]
    for pieces in values:
        data += b"".join(pieces)
        offsets.append(len(data))
    buffers = [None, pa.array(offsets, pa.int64()).buffers()[1], pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)

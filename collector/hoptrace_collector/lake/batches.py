"""Joins small Arrow tables into larger ones."""

from collections.abc import Iterable, Iterator

import pyarrow as pa


def concat_in_batches(
    tables: Iterable[pa.Table], min_bytes: int, min_rows: int
) -> Iterator[pa.Table]:
    """Concatenate tables into batches of at least `min_bytes` or `min_rows`.

    The last batch may be smaller, but no batch is empty.
    """
    pending: list[pa.Table] = []
    pending_bytes = pending_rows = 0
    for table in filter(len, tables):
        pending.append(table)
        pending_bytes, pending_rows = pending_bytes + table.nbytes, pending_rows + len(table)
        if pending_bytes >= min_bytes or pending_rows >= min_rows:
            yield pa.concat_tables(pending)
            pending, pending_bytes, pending_rows = [], 0, 0
    if pending:
        yield pa.concat_tables(pending)

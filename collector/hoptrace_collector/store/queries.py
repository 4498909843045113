"""Runs SQL that may come from anyone who can read: one SELECT, within limits."""

import re
import threading
import time
from collections.abc import Iterator, Mapping
from typing import Any

import duckdb
import orjson
import pyarrow as pa

from hoptrace_analysis.errors import HoptraceError
from hoptrace_collector import limits

# DuckDB has table functions that read files, change settings and write logs from within a SELECT.
_TABLE_FUNCTIONS = frozenset(
    {"range", "generate_series", "unnest", "repeat", "json_each", "json_tree", "pg_timezone_names"}
    | {f"duckdb_{name}" for name in ("columns", "functions", "keywords", "tables", "views")}
)
_FUNCTIONS = frozenset(
    {"current_setting", "getenv", "json_serialize_plan", "pg_sleep", "sleep_ms", "write_log"}
)
_SETTINGS = frozenset(
    {"duckdb_databases", "duckdb_settings", "pg_settings", "pragma_database_list"}
)
_BATCH_ROWS = 8192
_MAX_REMEMBERED = 1024
_vetted: set[int] = set()


def run(db: duckdb.DuckDBPyConnection, sql: str, parameters: Mapping[str, Any]) -> pa.Table:
    """`db` is a cursor of its own, whose database has no external access."""
    seconds = limits.query_seconds()
    deadline = time.monotonic() + seconds
    watchdog = threading.Timer(seconds, db.interrupt)
    watchdog.daemon = True
    watchdog.start()
    try:
        _vet(db, sql)
        return _collect(db.sql(sql, params=dict(parameters)).to_arrow_reader(_BATCH_ROWS))
    except (duckdb.Error, MemoryError, OSError, UnicodeError, pa.ArrowException) as error:
        if time.monotonic() >= deadline:
            raise HoptraceError(
                f"the query took over {seconds:g} s and was stopped; "
                f"narrow it, or raise {limits.QUERY_SECONDS}"
            ) from None
        if is_fatal(error) or isinstance(error, duckdb.InterruptException):
            raise
        if isinstance(error, MemoryError) or re.match("Out of Memory|.*bad_alloc", str(error)):
            raise HoptraceError(
                f"the query ran out of memory; narrow it, or raise {limits.MEMORY_MB}"
            ) from None
        raise HoptraceError(f"the query failed: {one_line(error)}") from None
    finally:
        watchdog.cancel()


def is_fatal(error: Exception) -> bool:
    """Whether the database must be opened anew."""
    is_invalid = isinstance(error, duckdb.OperationalError) and "been invalidated" in str(error)
    return is_invalid or isinstance(error, duckdb.FatalException)


def one_line(error: Exception) -> str:
    """DuckDB's message, without the picture of the query that follows it."""
    return " ".join(str(error).split("\n\nLINE")[0].split())


def _vet(db: duckdb.DuckDBPyConnection, sql: str) -> None:
    if hash(sql) in _vetted:
        return
    statements = db.extract_statements(sql)
    is_select = [statement.type for statement in statements] == [duckdb.StatementType.SELECT]
    [(text,)] = db.execute("select json_serialize_sql(?)", [sql]).fetchall()
    tree = _parsed(text)
    if not is_select or tree["error"]:
        raise HoptraceError("the store takes one SELECT at a time, and is read-only")
    if name := next(_forbidden(tree), None):
        raise HoptraceError(f"SQL has no access to files or settings, so not to {name}; use a view")
    if len(_vetted) >= _MAX_REMEMBERED:
        _vetted.clear()
    _vetted.add(hash(sql))


def _parsed(text: str) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        raise HoptraceError("the query is nested too deeply; simplify it") from None


def _forbidden(tree: Any) -> Iterator[str]:
    stack = [tree]
    while stack:
        node = stack.pop()
        if isinstance(node, list):
            stack += node
        elif isinstance(node, dict):
            stack += node.values()
            if node.get("type") == "TABLE_FUNCTION":
                name = str(node["function"].get("function_name")).lower()
                if name not in _TABLE_FUNCTIONS:
                    yield name
            elif (name := str(node.get("function_name")).lower()) in _FUNCTIONS or (
                name := str(node.get("table_name")).lower()
            ) in _SETTINGS:
                yield name


def _collect(reader: pa.RecordBatchReader) -> pa.Table:
    batches = []
    rows = size = 0
    most = limits.query_rows()
    most_bytes = most * limits.RESULT_BYTES_PER_ROW
    for batch in reader:
        rows, size = rows + batch.num_rows, size + batch.nbytes
        if rows > most or size > most_bytes:
            raise HoptraceError(
                f"the result is over {most:,} rows or {most_bytes / 1e6:,g} "
                f"MB; narrow it, or raise {limits.QUERY_ROWS}"
            )
        batches.append(batch)
    return pa.Table.from_batches(batches, reader.schema)

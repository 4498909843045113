"""Runs untrusted SQL: a single SELECT, within the limits on time, rows and memory."""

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
from hoptrace_collector.store.prompts.queries import may_read_prompts

# An allow list, because other table functions can read files, change settings and write logs from
# within a SELECT.
_ALLOWED_TABLE_FUNCTIONS = frozenset(
    {"range", "generate_series", "unnest", "repeat", "json_each", "json_tree", "pg_timezone_names"}
    | {f"duckdb_{name}" for name in ("columns", "functions", "keywords", "tables", "views")}
)
_FORBIDDEN_FUNCTIONS = frozenset(
    {"current_setting", "getenv", "json_serialize_plan", "pg_sleep", "sleep_ms", "write_log"}
)
_FORBIDDEN_VIEWS = frozenset(
    {"duckdb_databases", "duckdb_settings", "pg_settings", "pragma_database_list"}
)
_BATCH_ROWS = 8192
_MAX_CACHED_STATEMENTS = 1024
# For the hash of each statement that has passed validation, whether it may read prompts.
_validated: dict[int, bool] = {}


def run(
    db: duckdb.DuckDBPyConnection, sql: str, parameters: Mapping[str, Any], is_store: bool = False
) -> pa.Table:
    """Validate and run a query.

    `db` must be a cursor that nothing else uses, on a database with external access disabled.
    """
    seconds = limits.query_seconds()
    deadline = time.monotonic() + seconds
    watchdog = threading.Timer(seconds, db.interrupt)
    watchdog.daemon = True
    watchdog.start()
    try:
        if not _validate(db, sql) and is_store:
            db.execute("set search_path = 'store.abridged,store.main'")
        return _read_result(db.sql(sql, params=dict(parameters)).to_arrow_reader(_BATCH_ROWS))
    except (duckdb.Error, MemoryError, OSError, UnicodeError, pa.ArrowException) as error:
        if time.monotonic() >= deadline:
            raise HoptraceError(
                f"the query took over {seconds:g} s and was stopped; "
                f"narrow it, or raise {limits.QUERY_SECONDS}"
            ) from None
        if is_fatal(error) or isinstance(error, duckdb.InterruptException):
            raise
        if isinstance(error, MemoryError) or re.match(".*(Out of Memory|bad_alloc)", str(error)):
            raise HoptraceError(
                f"the query ran out of memory; narrow it, or raise {limits.MEMORY_MB}"
            ) from None
        raise HoptraceError(f"the query failed: {one_line_message(error)}") from None
    finally:
        watchdog.cancel()


def is_fatal(error: Exception) -> bool:
    """Return whether the database must be reopened after this error."""
    is_invalid = isinstance(error, duckdb.OperationalError) and "been invalidated" in str(error)
    return is_invalid or isinstance(error, duckdb.FatalException)


def one_line_message(error: Exception) -> str:
    """Return DuckDB's message on one line, without the excerpt of the query that follows it."""
    return " ".join(str(error).split("\n\nLINE")[0].split())


def _validate(db: duckdb.DuckDBPyConnection, sql: str) -> bool:
    """Raise unless the statement is allowed. Return whether it may read prompts."""
    if (reads_prompts := _validated.get(hash(sql))) is not None:
        return reads_prompts
    statements = db.extract_statements(sql)
    is_select = [statement.type for statement in statements] == [duckdb.StatementType.SELECT]
    [(text,)] = db.execute("select json_serialize_sql(?)", [sql]).fetchall()
    tree = _parse_tree(text)
    if not is_select or tree["error"]:
        raise HoptraceError("the store is read-only, and takes one SELECT at a time")
    nodes = list(_nodes(tree))
    if name := next(_find_forbidden(nodes), None):
        raise HoptraceError(
            f"{name} is not allowed: SQL has no access to files or settings; use a view"
        )
    if len(_validated) >= _MAX_CACHED_STATEMENTS:
        _validated.clear()
    _validated[hash(sql)] = reads_prompts = may_read_prompts(nodes)
    return reads_prompts


def _parse_tree(text: str) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        raise HoptraceError("the query is nested too deeply; simplify it") from None


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    stack = [tree]
    while stack:
        node = stack.pop()
        if isinstance(node, list):
            stack += node
        elif isinstance(node, dict):
            stack += node.values()
            yield node


def _find_forbidden(nodes: list[dict[str, Any]]) -> Iterator[str]:
    """Yield the names of the forbidden functions and views in a parsed statement."""
    for node in nodes:
        if node.get("type") == "TABLE_FUNCTION":
            name = str(node["function"].get("function_name")).lower()
            if name not in _ALLOWED_TABLE_FUNCTIONS:
                yield name
        elif (name := str(node.get("function_name")).lower()) in _FORBIDDEN_FUNCTIONS or (
            name := str(node.get("table_name")).lower()
        ) in _FORBIDDEN_VIEWS:
            yield name


def _read_result(reader: pa.RecordBatchReader) -> pa.Table:
    batches = []
    rows = size = 0
    max_rows = limits.query_rows()
    max_bytes = max_rows * limits.RESULT_BYTES_PER_ROW
    for batch in reader:
        rows, size = rows + batch.num_rows, size + batch.nbytes
        if rows > max_rows or size > max_bytes:
            raise HoptraceError(
                f"the result is over {max_rows:,} rows or {max_bytes / 1e6:,g} "
                f"MB; narrow it, or raise {limits.QUERY_ROWS}"
            )
        batches.append(batch)
    return pa.Table.from_batches(batches, reader.schema)

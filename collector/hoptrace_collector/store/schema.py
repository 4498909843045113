"""The store's tables.

`internal.spans` and `internal.chunks` are the only source of truth, and their layout is the store's
format. The facts are derived from them. After an upgrade, they serve until they are rebuilt.
"""

from typing import Any, NamedTuple

import pyarrow as pa
from duckdb import DuckDBPyConnection

from hoptrace._pricing import calculator
from hoptrace_analysis import facts
from hoptrace_analysis.attribution import pipeline
from hoptrace_analysis.attribution.settings import PRICES, SettingsFile
from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.facts import views
from hoptrace_collector.store.prompts import read
from hoptrace_collector.store.rows import registered

FORMAT = 2

_CREATE_FORMAT_1 = """
create schema internal;
create table internal.format as select 1 as version;
create table internal.spans (
    seq bigint not null,  -- The order of arrival.
    trace_id varchar not null,
    span_id varchar not null,
    parent_span_id varchar,
    name varchar not null,
    start_ns bigint not null,
    end_ns bigint not null,  -- 0 if the row only records that the span has started.
    kind tinyint not null,
    status_code tinyint not null,
    status_message varchar,
    scope varchar not null,
    attributes varchar using compression zstd,  -- These five are JSON, or null if empty.
    events varchar using compression zstd,
    links varchar using compression zstd,
    resource varchar,
    extra varchar,
    bytes integer not null,  -- The row's approximate size, used to limit each read.
    is_expired boolean not null  -- Whether its content has been removed.
);
-- A seq is never reused, even after its span is deleted, because exports rely on it.
create table internal.progress as
select '' as derived_by, 0::bigint as derived_seq, 0::bigint as highest_seq;
"""
# It rewrites no span, so it is quick at any size. Spans that are already stored keep their prompts.
_MIGRATE_TO_FORMAT_2 = """
alter table internal.spans add column prompt struct(id blob, first_seq bigint, bytes bigint);
create table internal.chunks (
    seq bigint not null,  -- That of the span that it came with.
    trace_id varchar not null,
    id blob not null,
    text varchar using compression zstd,  -- A chunk has either this or `children`.
    children blob
);
create schema abridged;
update internal.format set version = 2;
"""
_SOURCE_TABLES = ("format", "spans", "chunks")
SETTINGS_TABLES = ("progress", "own_prices", "prices_error", "findings_file", "findings_error")
_CREATE_SETTINGS = """
create table if not exists internal.own_prices as select '' as text;
create table if not exists internal.prices_error (message varchar);
create table if not exists internal.findings_file as select '' as text, '' as version;
create table if not exists internal.findings_error (message varchar);
"""
# DuckDB works on 2,048 rows at once, and that many large attributes outgrow its memory as JSON.
# This join matches each span once, and hands the spans on 256 at a time.
_SPANS_IN_SLICES = "from internal.spans join range(8) slices(slice) on seq // 256 % 8 - slice = 0"
# In the stored `derived_by`, this separates the analysis version from the prices' version.
_PRICES_SEPARATOR = ", prices.toml "
_PROGRESS = """
select derived_seq, derived_by, exists(from internal.outdated where cause = 'settings')
from internal.progress
"""


class Progress(NamedTuple):
    derived_seq: int
    prices_version: str
    has_old_settings: bool  # Some runs have yet to be attributed with the current settings.


def prepare(db: DuckDBPyConnection, location: str) -> None:
    """Create the tables if they are missing, and adapt the facts of another analysis version."""
    db.begin()
    if "format" not in _table_names(db):
        db.execute(_CREATE_FORMAT_1)
    [(version,)] = db.sql("select version from internal.format").fetchall()
    if version > FORMAT:
        raise HoptraceError(
            f"{location} is in format {version}, and this hoptrace reads up to {FORMAT}; "
            "upgrade hoptrace"
        )
    if version == 1:
        db.execute(_MIGRATE_TO_FORMAT_2)
    db.execute(_CREATE_SETTINGS)
    analysis, prices_version = _derived_by(db)
    if version < FORMAT or analysis != _analysis_version():
        _adapt_facts(db)
        set_custom_prices(db, prices_version, settings_text(db, PRICES))
    db.commit()


def progress(db: DuckDBPyConnection) -> Progress:
    """Every query checks this first, so it takes only one statement."""
    [(seq, derived_by, has_old_settings)] = db.execute(_PROGRESS).fetchall()
    return Progress(seq, derived_by.partition(_PRICES_SEPARATOR)[2], has_old_settings)


def derived_seq(db: DuckDBPyConnection) -> int:
    """Return the seq up to which spans have been attributed."""
    [(seq,)] = db.execute("select derived_seq from internal.progress").fetchall()
    return int(seq)


def set_derived_seq(db: DuckDBPyConnection, seq: int) -> None:
    update = (
        "update internal.progress set derived_seq = $1, highest_seq = greatest(highest_seq, $1)"
    )
    db.execute(update, [seq])


def custom_prices_version(db: DuckDBPyConnection) -> str:
    """Return the version of the prices.toml that the facts were derived with."""
    return _derived_by(db)[1]


def findings_version(db: DuckDBPyConnection) -> str:
    """Return the version of the findings.toml that the facts were derived with."""
    return str(db.sql("select version from internal.findings_file").fetchall()[0][0])


def settings_text(db: DuckDBPyConnection, file: SettingsFile[Any]) -> str:
    """Return the last valid text of the file."""
    return "".join(text for (text,) in db.sql(f"select text from {file.text_table}").fetchall())


def set_custom_prices(db: DuckDBPyConnection, version: str, text: str) -> None:
    derived_by = _analysis_version() + (_PRICES_SEPARATOR + version if version else "")
    db.execute("update internal.progress set derived_by = ?", [derived_by])
    db.execute("update internal.own_prices set text = ?", [text])


def set_findings_file(db: DuckDBPyConnection, version: str, text: str) -> None:
    db.execute("update internal.findings_file set version = ?, text = ?", [version, text])


def settings_error(db: DuckDBPyConnection, file: SettingsFile[Any]) -> str | None:
    return next((message for (message,) in db.sql(f"from {file.error_table}").fetchall()), None)


def set_settings_error(
    db: DuckDBPyConnection, file: SettingsFile[Any], message: str | None
) -> None:
    db.execute(f"delete from {file.error_table}")
    if message:
        db.execute(f"insert into {file.error_table} values (?)", [message])


def _analysis_version() -> str:
    return f"analysis {pipeline.VERSION}, {calculator.version()}"


def _derived_by(db: DuckDBPyConnection) -> tuple[str, str]:
    """Return the versions of the analysis and of the prices.toml that produced the facts."""
    [(derived_by,)] = db.sql("select derived_by from internal.progress").fetchall()
    analysis, _, prices_version = derived_by.partition(_PRICES_SEPARATOR)
    return analysis, prices_version


def _table_names(db: DuckDBPyConnection) -> set[str]:
    select = "select table_name from duckdb_tables() where schema_name = 'internal'"
    return {name for (name,) in db.sql(select).fetchall()}


def _columns(db: DuckDBPyConnection, table: str) -> dict[str, str]:
    return {name: kind for name, kind, *_ in db.sql(f"describe {table}").fetchall()}


def _adapt_table(db: DuckDBPyConnection, name: str, layout: pa.Schema) -> None:
    """Give a table these columns. A new one is empty in the old rows, so this is quick."""
    with registered(db, "layout", layout.empty_table()):
        db.execute(f"create table if not exists {name} as from layout")
        wanted, found = _columns(db, "layout"), _columns(db, name)
    for column, _ in found.items() - wanted.items():
        db.execute(f'alter table {name} drop column "{column}"')
    for column, kind in sorted(wanted.items() - found.items()):
        default = "false" if kind == "BOOLEAN" else "null"
        db.execute(f'alter table {name} add column "{column}" {kind} default {default}')


def _adapt_facts(db: DuckDBPyConnection) -> None:
    """Give the facts this version's tables and views, and mark every run as outdated."""
    private_views = "select view_name from duckdb_views() where schema_name = 'internal'"
    for (name,) in db.sql(private_views).fetchall():
        db.execute(f'drop view internal."{name}"')
    layouts = {table.name: table.schema for table in facts.TABLES}
    # Each trace's range of seqs, so that loading it reads a few row groups, not the whole table.
    for column in ("first_seq", "last_seq"):
        layouts["traces"] = layouts["traces"].append(pa.field(column, pa.int64()))
    for name in _table_names(db).difference(_SOURCE_TABLES, SETTINGS_TABLES, layouts):
        db.execute(f'drop table internal."{name}"')
    db.execute("drop table if exists internal.outdated")
    for name, layout in layouts.items():
        _adapt_table(db, f"internal.{name}", layout)
    db.execute(
        "insert into internal.outdated (run_id, run_start_ns, cause) "
        "select distinct run_id, run_start_ns, 'upgrade' from internal.traces order by run_start_ns"
    )
    for statement in (read.CREATE_MACRO, *views.statements()):
        db.execute(statement)
    whole = views.VIEWS["spans"].replace("from internal.spans", _SPANS_IN_SLICES)
    abridged = whole.replace(views.WHOLE_ATTRIBUTES, "attributes")
    db.execute(f"create or replace view main.spans as {whole}")
    db.execute(f"create or replace view abridged.spans as {abridged}")

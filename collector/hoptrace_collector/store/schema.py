"""The store's tables.

`internal.spans` and `internal.chunks` are the only source of truth, and their layout is the store's
format. The facts are derived from them, and are rebuilt when the analysis or the prices change.
"""

from duckdb import DuckDBPyConnection

from hoptrace._pricing import calculator
from hoptrace_analysis import facts
from hoptrace_analysis.attribution import pipeline
from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.facts import views
from hoptrace_collector.store.prompts import read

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
_PERMANENT_TABLES = ("format", "spans", "chunks", "progress", "prices_error")
# In the stored `derived_by`, this separates the analysis version from the prices' version.
_PRICES_SEPARATOR = ", prices.toml "


def prepare(db: DuckDBPyConnection, location: str) -> None:
    """Create the tables if they are missing, and reset facts from another analysis version."""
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
    db.execute("create table if not exists internal.prices_error (message varchar)")
    if version < FORMAT or _derived_by(db)[0] != _analysis_version():
        reset_facts(db, "", custom_prices_text(db))  # The text is kept as the last valid one.
    db.commit()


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


def custom_prices_text(db: DuckDBPyConnection) -> str:
    """Return the last valid prices.toml."""
    if "own_prices" not in _table_names(db):
        return ""
    return "".join(text for (text,) in db.sql("select text from internal.own_prices").fetchall())


def prices_error(db: DuckDBPyConnection) -> str | None:
    return next((message for (message,) in db.sql("from internal.prices_error").fetchall()), None)


def set_prices_error(db: DuckDBPyConnection, message: str | None) -> None:
    db.execute("delete from internal.prices_error")
    if message:
        db.execute("insert into internal.prices_error values (?)", [message])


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


def reset_facts(db: DuckDBPyConnection, prices_version: str = "", prices_text: str = "") -> None:
    """Replace the facts with empty tables, and record the prices.toml that will price them."""
    derived_by = _analysis_version() + (
        _PRICES_SEPARATOR + prices_version if prices_version else ""
    )
    db.execute("update internal.progress set derived_by = ?, derived_seq = 0", [derived_by])
    private_views = "select view_name from duckdb_views() where schema_name = 'internal'"
    for (name,) in db.sql(private_views).fetchall():
        db.execute(f'drop view internal."{name}"')
    for name in _table_names(db).difference(_PERMANENT_TABLES):
        db.execute(f'drop table internal."{name}"')
    db.execute("create table internal.own_prices as select ?::varchar as text", [prices_text])
    for table in facts.TABLES:
        db.register("layout", table.schema.empty_table())
        db.execute(f"create table internal.{table.name} as from layout")
        db.unregister("layout")
    # Each trace's range of seqs, so that loading it reads a few row groups, not the whole table.
    db.execute("alter table internal.traces add column first_seq bigint")
    db.execute("alter table internal.traces add column last_seq bigint")
    abridged_spans = views.VIEWS["spans"].replace(views.WHOLE_ATTRIBUTES, "attributes")
    for statement in (read.CREATE_MACRO, *views.statements()):
        db.execute(statement)
    db.execute(f"create or replace view abridged.spans as {abridged_spans}")

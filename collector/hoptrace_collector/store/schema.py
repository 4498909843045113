"""The store's tables.

`internal.spans` is the only record, and its layout is the store's format. Everything else is
derived from it, and is dropped and rebuilt when the analysis or the prices change.
"""

from duckdb import DuckDBPyConnection

from hoptrace_analysis import facts, views
from hoptrace_analysis.attribution import pipeline
from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.pricing import calculator

FORMAT = 1

_RECORD = f"""
create schema internal;
create table internal.format as select {FORMAT} as version;
create table internal.spans (
    seq bigint not null,  -- The order of arrival.
    trace_id varchar not null,
    span_id varchar not null,
    parent_span_id varchar,
    name varchar not null,
    start_ns bigint not null,
    end_ns bigint not null,  -- 0 on a record that the span has started.
    kind tinyint not null,
    status_code tinyint not null,
    status_message varchar,
    scope varchar not null,
    attributes varchar using compression zstd,  -- These five are JSON, or null if empty.
    events varchar using compression zstd,
    links varchar using compression zstd,
    resource varchar,
    extra varchar,
    bytes integer not null,  -- About the size of the row, to bound what is read at once.
    is_expired boolean not null  -- Whether its content has been removed.
);
-- No seq is used twice, even after its span is deleted: exports go by them.
create table internal.progress as
select '' as derived_by, 0::bigint as derived_seq, 0::bigint as highest_seq;
"""
_KEPT = ("format", "spans", "progress")
_WITH = ", prices.toml "


def prepare(db: DuckDBPyConnection, location: str) -> None:
    """Make the store ready for this version of hoptrace."""
    db.begin()
    if "format" not in _tables(db):
        db.execute(_RECORD)
    [(version,)] = db.sql("select version from internal.format").fetchall()
    if version > FORMAT:
        raise HoptraceError(
            f"{location} is in format {version}, and this hoptrace reads up to {FORMAT}; "
            "upgrade hoptrace"
        )
    if _derived_by(db)[0] != _analysis():
        start_facts_afresh(db)
    db.commit()


def derived_seq(db: DuckDBPyConnection) -> int:
    """How far the facts reach."""
    [(seq,)] = db.execute("select derived_seq from internal.progress").fetchall()
    return int(seq)


def mark_derived(db: DuckDBPyConnection, seq: int) -> None:
    update = (
        "update internal.progress set derived_seq = $1, highest_seq = greatest(highest_seq, $1)"
    )
    db.execute(update, [seq])


def own_prices_version(db: DuckDBPyConnection) -> str:
    """That of the prices.toml that made the facts."""
    return _derived_by(db)[1]


def _analysis() -> str:
    return f"analysis {pipeline.VERSION}, {calculator.version()}"


def _derived_by(db: DuckDBPyConnection) -> tuple[str, str]:
    [(mark,)] = db.sql("select derived_by from internal.progress").fetchall()
    analysis, _, own_prices = mark.partition(_WITH)
    return analysis, own_prices


def _tables(db: DuckDBPyConnection) -> set[str]:
    select = "select table_name from duckdb_tables() where schema_name = 'internal'"
    return {name for (name,) in db.sql(select).fetchall()}


def start_facts_afresh(db: DuckDBPyConnection, own_prices: str = "", text: str = "") -> None:
    """`own_prices` is the version of the prices.toml that is to price them, and `text` its text."""
    mark = _analysis() + (_WITH + own_prices if own_prices else "")
    db.execute("update internal.progress set derived_by = ?, derived_seq = 0", [mark])
    for name in _tables(db).difference(_KEPT):
        db.execute(f'drop table internal."{name}"')
    db.execute("create table internal.own_prices as select ?::varchar as text", [text])
    for table in facts.TABLES:
        db.register("layout", table.schema.empty_table())
        db.execute(f"create table internal.{table.name} as from layout")
        db.unregister("layout")
    # Where each trace's spans lie, so that loading one reads a few row groups and not the table.
    db.execute("alter table internal.traces add column first_seq bigint")
    db.execute("alter table internal.traces add column last_seq bigint")
    for statement in views.statements():
        db.execute(statement)

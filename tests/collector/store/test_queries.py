"""A user's SQL can read the store, within the limits, and can do nothing else."""

from datetime import timedelta

import pytest

from hoptrace_collector import HoptraceError, connect
from support.literal import job
from support.stores import fill


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    client = fill(folder, job())
    client.folder = folder
    return client


@pytest.mark.parametrize(
    "statement",
    [
        "delete from internal.spans",
        "drop view runs",
        "select 1; delete from internal.spans",
        "explain analyze delete from internal.spans",
        "copy runs to '{file}'",
        "select * from read_text('{file}')",
        "set enable_external_access = true",
        "attach ':memory:' as other",
        "install httpfs",
        "from '{file}'",
        "from read_blob('{store}/hoptrace.duckdb')",
        "from glob('{store}/*')",
        "from enable_logging(storage = 'stdout')",
        "select (from query('from enable_profiling()'))",
        "from checkpoint()",
        "pragma database_list",
        "select current_setting('temp_directory')",
        "from pg_catalog.pg_settings",
        "from parameters",
        "from duckdb_databases",
        "select json_serialize_plan('select 1')",
    ],
)
def test_sql_only_reads_the_store(db, tmp_path, statement):
    file = tmp_path / "private.csv"
    file.write_text("private")
    with pytest.raises(HoptraceError):
        db.sql(statement.format(file=file, store=db.folder))
    assert (db.sql("from spans").height, db.runs().height, file.read_text()) == (3, 1, "private")


def test_sql_gives_plain_types(store):
    row = connect(store).sql("select sum(1) n, 1.5 n, interval 90 second wait").row(0)
    assert (row, type(row[0])) == ((1, 1.5, timedelta(seconds=90)), int)


@pytest.mark.parametrize(
    "statement", ["show tables", "describe runs", "summarize calls", "from range(3); -- a note"]
)
def test_sql_can_explore_the_schema(db, statement):
    assert db.sql(statement).height


@pytest.mark.parametrize(
    ("statement", "setting", "value"),
    [
        (
            "select max(hash(a.range + b.range)) from range(9999999) a, range(9999999) b",
            "QUERY_SECONDS",
            0.2,
        ),
        ("from range(1000000000000)", "QUERY_ROWS", 1000),
        ("select repeat('x', 1000000) from range(10)", "QUERY_ROWS", 1000),
        ("select len(list(range)) from range(1000000000)", "MEMORY_MB", 100),
    ],
)
def test_a_query_over_a_limit_gets_an_error_that_names_the_setting(
    db, monkeypatch, statement, setting, value
):
    monkeypatch.setenv(f"HOPTRACE_{setting}", str(value))
    with pytest.raises(HoptraceError, match=f"HOPTRACE_{setting}"):
        db.sql(statement)
    monkeypatch.undo()
    assert db.runs().height == 1

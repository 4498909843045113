"""Filling stores, and reading them as a user would."""

import json
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from hoptrace._pricing.custom_prices import NO_CUSTOM_PRICES
from hoptrace_analysis import facts
from hoptrace_analysis.attribution.pipeline import attribute
from hoptrace_collector import connect
from hoptrace_collector.client.sessions import open_session
from hoptrace_collector.importers import reader
from hoptrace_collector.importers.import_files import import_files
from support.processes import RECORDINGS


@cache
def _empty_store():
    with TemporaryDirectory() as folder:
        with open_session(Path(folder), create=True):
            pass
        return {file.name: file.read_bytes() for file in Path(folder).glob("*.duckdb")}


def _open(folder):
    """Copying an empty store saves a fifth of a second in each of a thousand tests."""
    if not Path(folder).exists():
        Path(folder).mkdir(0o700, parents=True)
        for name, content in _empty_store().items():
            Path(folder, name).write_bytes(content)
    return open_session(folder, create=True)


def fill(folder, *batches):
    """Each batch of spans is attributed before the next arrives."""
    with _open(folder) as store:
        for batch in batches:
            store.add(list(batch))
            store.catch_up()
    return connect(folder)


def load(folder, *paths):
    with _open(folder) as store:
        reports = import_files(store, paths)
    assert [problem for report in reports for problem in report.problems] == []
    return connect(folder)


def agents(db, **scope):
    return {row["agent"]: row for row in db.agents(**scope).to_dicts()}


def handoffs(db, **scope):
    """The rows between agents, by "sender>receiver channel"."""
    rows = db.handoffs(**scope).to_dicts()
    return {
        f"{r['sender']}>{r['receiver']} {r['channel']}": r for r in rows if r["channel"] != "entry"
    }


def counts(db, **scope):
    return {name: row["count"] for name, row in handoffs(db, **scope).items()}


def cost_by(db, label):
    return dict(db.sql(f'select "{label}", sum(cost_usd) from runs group by 1').rows())


def assert_balanced(db):
    unbalanced = db.sql("""
        with a as (select run_id, sum(cost_usd) usd, sum(critical_s) s from turns group by 1),
             h as (select run_id, sum(cost_usd) usd, sum(critical_s) s from handoffs group by 1)
        select run_id, cost_usd, a.usd agents_usd, h.usd handoffs_usd, duration_s,
            coalesce(a.s, 0) + coalesce(h.s, 0) critical_s
        from runs left join a using (run_id) left join h using (run_id)
    """)
    for run in unbalanced.to_dicts():
        cost = pytest.approx(run["cost_usd"] or 0, abs=1e-11)
        assert (run["agents_usd"] or 0, run["handoffs_usd"] or 0) == (cost, cost)
        assert run["critical_s"] == pytest.approx(run["duration_s"], abs=1e-9)


def spans(db, name):
    rows = db.sql("from spans where name = $name order by start_ns", {"name": name}).to_dicts()
    return [row | {"attributes": json.loads(row["attributes"])} for row in rows]


def assert_same_facts(store, spans, prices=NO_CUSTOM_PRICES, findings_off=frozenset()):
    """An open store has the facts that attributing all these spans at once gives."""
    for name, expected in facts.tabulate(attribute(spans, prices, findings_off)).items():
        stored = store.query(f"from internal.{name}", {}).select(expected.column_names)
        assert _rounded_rows(stored) == _rounded_rows(expected), name


def _rounded_rows(table):
    rows = json.loads(json.dumps(table.to_pylist()), parse_float=lambda n: float(f"{float(n):.9g}"))
    return sorted(rows, key=repr)


def recorded_spans(name):
    return [span for part in reader.read(RECORDINGS / name / "traces.otlp.jsonl") for span in part]

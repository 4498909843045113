import csv
import io
import json

import pytest

from hoptrace_analysis.formatting import humanize
from hoptrace_collector import connect
from support.literal import Trace
from support.processes import hoptrace, report
from support.stores import fill

COLUMNS = {
    "runs": "run_id name started_at duration_s status cost_usd unpriced_calls",
    "agents": "agent turns errors model_calls unpriced_calls input_tokens output_tokens "
    "cache_read_tokens cache_write_tokens cost_usd self_s critical_s",
    "handoffs": "sender receiver channel count errors payload_bytes wait_s critical_s cost_usd "
    "unpriced_calls downstream_cost_usd carry_cost_usd",
    "critical_path": "kind agent span_id start_s seconds",
    "findings": "kind agent span_id cause_span_id summary wasted_usd",
    "suspects": "agent span_id reason",
}


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    t = Trace()
    root = t.root(0, 12)
    planner = t.agent("planner", 0, 2, root)
    t.chat(0, 2, planner, (125, 0))
    writer = t.agent("writer", 9, 12, root, links=[t.send(2, planner)], error="KeyError: 'title'")
    t.chat(9, 11, writer, (375, 0))
    t.chat(11, 12, writer, model="our-own-model")
    store = tmp_path_factory.mktemp("store")
    fill(store, t.spans)
    return store


def lines(*arguments):
    return [" ".join(line.split()) for line in hoptrace(*arguments).stdout.splitlines()]


@pytest.mark.parametrize("name", ["runs", "agents", "handoffs"])
def test_json_and_csv_have_the_promised_columns(team, name):
    rows = report(name, "--store", team)
    table = list(
        csv.DictReader(io.StringIO(hoptrace(name, "--store", team, "--format", "csv").stdout))
    )
    assert set(COLUMNS[name].split()) <= rows[0].keys() == table[0].keys()
    assert [float(row["cost_usd"]) for row in table] == [row["cost_usd"] for row in rows]


def test_the_postmortem_is_one_object(team):
    found = report("postmortem", HOPTRACE_STORE=team)
    assert set(COLUMNS["runs"].split()) <= found.keys()
    for name in COLUMNS.keys() - {"runs"}:
        assert set(COLUMNS[name].split()) <= found[name][0].keys()
    path = [(s["kind"], s["agent"], s["start_s"], s["seconds"]) for s in found["critical_path"]]
    assert path[:2] == [("work", "planner", 0, 2), ("wait", "writer", 2, 7)]


def test_the_table_is_sorted_with_shares_and_sub_cent_digits(team):
    _, first, second, *rest = lines("agents", "--store", team)
    assert first.startswith("writer $0.000750+ 75% ███████▌ 3.00 s 25%")
    assert second.startswith("planner $0.000250 25%")
    assert any("Unpriced" in line and "1 call" in line for line in rest)


def test_the_postmortem_shows_the_failure_and_the_queue_wait(team):
    shown = "\n".join(lines("postmortem", "--store", team))
    assert "KeyError: 'title'" in shown
    assert "7.00 s 58% ░░░░░░░░░░░░░░ wait: planner → writer (message)" in shown


def test_users_text_stays_text(store):
    t = Trace()
    name = "=[bold]x[/bold]\x1b[2J\x07:fire:"
    t.agent(name, 0, 1, error="\x1b]0;title\x07")
    fill(store, t.spans)
    for command in (["agents"], ["runs"], ["postmortem"], ["sql", "select agent from turns"]):
        shown = hoptrace(*command, "--store", store).stdout
        assert r"=[bold]x[/bold]\x1b[2J\x07:fire:" in shown
        assert "\x1b" not in shown
    assert "\n'=[bold]" in hoptrace("agents", "--store", store, "--format", "csv").stdout
    assert report("agents", "--store", store)[0]["agent"] == name


def test_sql(team):
    assert report(
        "sql", "select count(*) as n, 'nan'::double as odd from spans", "--store", team
    ) == [{"n": 7, "odd": None}]


@pytest.mark.parametrize(
    "command", [["runs"], ["agents"], ["handoffs"], ["postmortem"], ["sql", "from spans"]]
)
def test_an_empty_store_gives_no_rows_and_a_hint(tmp_path, command):
    done = hoptrace(*command, "--format", "json", cwd=tmp_path)
    [hint] = done.stderr.splitlines()
    assert (len(json.loads(done.stdout)), "hoptrace demo" in hint) == (0, True)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["import", __file__], "is not OTLP"),
        (["import", "nowhere.json"], "No such file"),
        (["postmortem", "ffff"], "no run has an id"),
        (["agents", "--run", "ffff"], "no run has an id"),
        (["runs", "--since", "soon"], "is not a time"),
        (["runs", "--format", "xml"], "--help"),
        (["sql", "selec 1"], "syntax error"),
        (["sql", "drop view runs"], "read-only"),
    ],
)
def test_an_error_is_one_line_and_harms_nothing(team, command, cause):
    before = connect(team).runs()
    done = hoptrace(*command, "--store", team, check=False)
    [line] = done.stderr.splitlines()
    assert (done.returncode != 0, done.stdout, cause in line) == (True, "", True)
    assert connect(team).runs().equals(before)


@pytest.mark.parametrize(
    ("usd", "shown"),
    [
        (None, "?"),
        (0, "$0"),
        (1.5e-6, "$0.00000150"),
        (0.0123, "$0.0123"),
        (0.9999, "$1.00"),
        (1234.5, "$1,234.50"),
    ],
)
def test_money(usd, shown):
    assert humanize.money(usd) == shown


@pytest.mark.parametrize(
    ("seconds", "shown"),
    [
        (0.0012, "1.2 ms"),
        (0.9996, "1.00 s"),
        (12.34, "12.3 s"),
        (119.6, "2m 00s"),
        (7500, "2h 05m"),
    ],
)
def test_duration(seconds, shown):
    assert humanize.duration(seconds) == shown

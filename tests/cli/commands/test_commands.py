"""The basic reports, and the output formats and error handling that all commands share."""

import csv
import io
import json

import pytest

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
    trace = Trace()
    root = trace.root(0, 12)
    planner = trace.agent("planner", 0, 2, root)
    trace.chat(0, 2, planner, (125, 0))
    writer = trace.agent(
        "writer", 9, 12, root, links=[trace.send(2, planner)], error="KeyError: 'title'"
    )
    trace.chat(9, 11, writer, (375, 0))
    trace.chat(11, 12, writer, model="our-own-model")
    store = tmp_path_factory.mktemp("store")
    fill(store, trace.spans)
    return store


def output_lines(*arguments):
    return [" ".join(line.split()) for line in hoptrace(*arguments).stdout.splitlines()]


@pytest.mark.parametrize("name", ["runs", "agents", "handoffs"])
def test_json_and_csv_have_the_documented_columns(team, name):
    rows = report(name, "--store", team)
    table = list(
        csv.DictReader(io.StringIO(hoptrace(name, "--store", team, "--format", "csv").stdout))
    )
    assert set(COLUMNS[name].split()) <= rows[0].keys() == table[0].keys()
    assert [float(row["cost_usd"]) for row in table] == [row["cost_usd"] for row in rows]


def test_postmortem_json_is_one_object(team):
    postmortem = report("postmortem", HOPTRACE_STORE=team)
    assert set(COLUMNS["runs"].split()) <= postmortem.keys()
    for name in COLUMNS.keys() - {"runs"}:
        assert set(COLUMNS[name].split()) <= postmortem[name][0].keys()
    path = [
        (segment["kind"], segment["agent"], segment["start_s"], segment["seconds"])
        for segment in postmortem["critical_path"]
    ]
    assert path[:2] == [("work", "planner", 0, 2), ("wait", "writer", 2, 7)]


def test_the_table_is_sorted_with_shares_and_sub_cent_digits(team):
    _, first, second, *rest = output_lines("agents", "--store", team)
    assert first.startswith("writer $0.000750+ 75% ███████▌ 3.00 s 25%")
    assert second.startswith("planner $0.000250 25%")
    assert any("Unpriced" in line and "1 call" in line for line in rest)


def test_the_postmortem_shows_the_failure_and_the_queue_wait(team):
    shown = "\n".join(output_lines("postmortem", "--store", team))
    assert "KeyError: 'title'" in shown
    assert "7.00 s 58% ░░░░░░░░░░░░░░ wait: planner → writer (message)" in shown


@pytest.mark.slow
def test_traced_text_is_escaped_in_tables_and_csv(store):
    trace = Trace()
    name = "=[bold]x[/bold]\x1b[2J\x07:fire:"
    trace.agent(name, 0, 1, error="\x1b]0;title\x07")
    fill(store, trace.spans)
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
    process = hoptrace(*command, "--format", "json", cwd=tmp_path)
    [hint] = process.stderr.splitlines()
    assert (len(json.loads(process.stdout)), "hoptrace demo" in hint) == (0, True)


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
def test_an_error_is_one_line_and_leaves_the_store_unchanged(team, command, cause):
    before = connect(team).runs()
    process = hoptrace(*command, "--store", team, check=False)
    [line] = process.stderr.splitlines()
    assert (process.returncode != 0, process.stdout, cause in line) == (True, "", True)
    assert connect(team).runs().equals(before)

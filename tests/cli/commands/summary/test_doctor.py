"""`hoptrace doctor` and `Client.doctor`."""

import csv
import io

from hoptrace._protocol import semconv
from hoptrace_collector.otlp import encode
from support.literal import Trace
from support.processes import hoptrace, report
from support.stores import fill


def healthy_trace():
    trace = Trace()
    trace.chat(0, 1, trace.agent("writer", 0, 1))
    return trace


def test_a_healthy_store_has_no_problems(store):
    assert fill(store, healthy_trace().spans).doctor().is_empty()
    assert hoptrace("doctor", "--store", store).stdout == "No problems found in 1 run.\n"
    assert report("doctor", "--store", store) == []


def test_an_empty_store_is_not_called_healthy(store):
    process = hoptrace("doctor", "--store", store)
    assert (process.stdout, "no runs" in process.stderr) == ("", True)


def test_a_store_with_no_model_calls_is_not_healthy(store):
    trace = Trace()
    trace.root(0, 1)
    assert fill(store, trace.spans).doctor()["check"].to_list() == ["no_model_calls"]


def test_a_cost_reported_by_the_emitter_is_flagged(store):
    trace = Trace()
    observation = {"type": "generation", "model.name": "ours", "cost_details": '{"total": 0.25}'}
    attributes = {f"langfuse.observation.{name}": value for name, value in observation.items()}
    trace.span("ask", 0, 1, trace.agent("writer", 0, 1), attributes)
    db = fill(store, trace.spans)
    assert db.doctor().select("check", "severity").rows() == [("emitter_costs", "note")]
    assert db.cost().select("cost_usd", "emitter_cost_usd").rows() == [(0.25, 0.25)]


def test_each_problem_is_counted_and_has_a_fix(store):
    trace, lost, healthy = Trace(), Trace(), healthy_trace()
    root = trace.root(0, 20)
    agent = trace.agent("writer", 0, 10, root)
    trace.chat(0, 1, agent, None)
    trace.chat(1, 2, agent, model="ours")
    latest = trace.chat(2, 3, agent, model="ours")
    trace.chat(3, 4, trace.chat(3, 4, agent, scope="outer"), scope="inner")
    trace.tool("cut", 4, 5, agent, extra={"dropped_attributes_count": 7, "dropped_links_count": 1})
    trace.tool("orphan", 5, 6, Trace().root(0, 1))
    trace.tool("backwards", 7, 6, agent)
    trace.chat(11, 12, root)
    loss = {semconv.DROPPED_SPANS: 40, semconv.DROPPED_CAUSE: "disk full"}
    lost.root(0, 0, attributes=loss, scope="hoptrace")
    db = fill(store, trace.spans + lost.spans + healthy.spans)

    rows = {row["check"]: row for row in db.doctor().to_dicts()}
    assert {name: (row["count"], row["examples"]) for name, row in rows.items()} == {
        "lost_spans": (40, ["disk full"]),
        "no_usage": (1, ["gpt-4.1"]),
        "unpriced_models": (2, ["ours"]),
        "no_agent_names": (1, ["gpt-4.1"]),
        "broken_parents": (1, ["execute_tool orphan"]),
        "dropped_attributes": (1, ["execute_tool cut"]),
        "dropped_events_or_links": (1, ["execute_tool cut"]),
        "bad_times": (1, ["execute_tool backwards"]),
        "double_instrumentation": (1, ["inner + outer"]),
    }
    assert rows["unpriced_models"]["span_id"] == latest.span_id
    assert db.doctor(healthy.id).is_empty()
    shown = hoptrace("doctor", "--store", store).stdout
    assert "warning: 2 model calls to a model with no known price" in shown
    assert shown.count("\n  fix  ") == len(rows)
    csv_text = hoptrace("doctor", "--store", store, "--format", "csv").stdout
    assert [row["check"] for row in csv.DictReader(io.StringIO(csv_text))] == list(rows)


def test_an_import_warns_of_dropped_attributes(store, tmp_path):
    trace = healthy_trace()
    trace.spans[1].extra = {"dropped_attributes_count": 3}
    (tmp_path / "cut.json").write_bytes(*encode.encode_requests(trace.spans))
    warning = hoptrace("import", tmp_path / "cut.json", "--store", store).stderr
    assert "attributes were dropped from 1 span" in warning

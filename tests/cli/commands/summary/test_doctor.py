"""`hoptrace doctor` and `Client.doctor`."""

import csv
import io
import re

from hoptrace._protocol import semconv
from hoptrace_collector.otlp import encode
from support.literal import Trace
from support.pages import render_page, text
from support.processes import hoptrace, report
from support.stores import fill


def healthy_trace():
    trace = Trace()
    trace.chat(0, 1, trace.agent("writer", 0, 1))
    return trace


def test_a_healthy_store_has_no_problems(store):
    assert fill(store, healthy_trace().spans).doctor().is_empty()
    verdict, checked, not_checked = re.split(
        "Checked:|Not checked:", hoptrace("doctor", "--store", store).stdout
    )
    assert verdict == "No problems found in 1 run.\n"
    assert ("1 model call" in checked, "calls that left no span" in not_checked) == (True, True)
    assert report("doctor", "--store", store) == []


def test_an_empty_store_is_not_called_healthy(store):
    process = hoptrace("doctor", "--store", store)
    assert (process.stdout, "no runs" in process.stderr) == ("", True)
    fill(store, healthy_trace().spans)
    process = hoptrace("doctor", "--store", store, "--until", "2020-01-01")
    assert (process.stdout, "No problems" in process.stderr) == ("", False)


def test_the_all_clear_names_what_it_could_not_see(store):
    trace = healthy_trace()
    trace.chat(2, 3, trace.agent("editor", 2, 3), (5000, 10))
    trace.agent("silent", 4, 5)
    fill(store, trace.spans)
    not_checked = hoptrace("doctor", "--store", store).stdout.partition("Not checked:")[2]
    assert ("made any: silent" in not_checked, "1 call with no cache count" in not_checked) == (
        True,
        True,
    )


def test_an_unread_count_is_named_and_marks_every_cost(store):
    trace = Trace()
    call = trace.chat(0, 1, trace.agent("writer", 0, 1), more={"gen_ai.usage.orbit_tokens": 77})
    db = fill(store, trace.spans)
    [row] = db.doctor().to_dicts()
    assert (row["span_id"], row["examples"]) == (
        call.span_id,
        ["gen_ai.usage.orbit_tokens on chat gpt-4.1"],
    )
    for command in ("runs", "agents", "handoffs", "cost", "postmortem"):
        shown = hoptrace(command, "--store", store).stdout
        assert set(re.findall(r"\$0\.00200\+?", shown)) == {"$0.00200+"}, command
    (store / "prices.toml").write_text('[not_billed]\n"gen_ai.usage.orbit_tokens" = true')
    assert (db.doctor().height, db.postmortem().unpriced_calls) == (0, 0)


def test_calls_without_an_input_count_mark_the_input_alone(store):
    trace = Trace()
    agent = trace.agent("writer", 0, 9)
    trace.chat(0, 1, agent, (1234, 50))
    for at in (1, 2, 3):
        trace.chat(at, at + 1, agent, None, more={"gen_ai.usage.output_tokens": 100})
    fill(store, trace.spans)
    shown = [hoptrace(name, "--store", store, COLUMNS=200).stdout for name in ("agents", "cost")]
    shown += [text(render_page(store, page)) for page in ("/agents", "/agents?agent=writer")]
    assert [("1,234+" in each, "350+" in each) for each in shown] == [(True, False)] * 4


def test_one_call_in_two_runs_is_a_possible_double_count(store):
    first, second = Trace("one tracer"), Trace("another")
    first.chat(1, 8, first.agent("a", 0, 9), (1000, 77))
    second.chat(2, 7, second.agent("a", 0, 9), (1000, 77))
    assert fill(store, first.spans + second.spans).doctor()["check"].to_list() == [
        "possible_double_counts"
    ]


def test_a_store_with_no_model_calls_is_not_healthy(store):
    trace = Trace()
    trace.agent("a", 0, 1)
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

"""Real frameworks and instrumentors, against the ledger of the model server that they called."""

import json
from collections import Counter

import pytest

from hoptrace_collector import files
from support import stores
from support.processes import RECORDINGS

CASES = [
    "autogen_swarm_openlit",
    "langgraph_double_openinference",
    "langgraph_double_openinference_rooted",
    "langgraph_openinference",
    "langgraph_openinference_fanout",
    "openai_agents_openinference",
    "pydantic_ai_native",
    "pydantic_ai_old",
    "strands_swarm_native",
]


def assert_true(db, case):
    truth = json.loads((RECORDINGS / case / "truth.json").read_text())
    assert db.runs().select("status", "unpriced_calls").rows() == [("ok", 0)]
    found = {
        name: {column: row[column] for column in next(iter(truth["agents"].values()))}
        for name, row in stores.agents(db).items()
        if row["turns"] or row["model_calls"]
    }
    assert found == truth["agents"]
    passed = db.sql("select sender, receiver from handoffs where channel <> 'entry'").rows()
    assert Counter(passed) == Counter(map(tuple, truth["handoffs"]))
    stores.assert_balanced(db)


@pytest.mark.parametrize("case", CASES)
def test_a_recording_equals_its_ledger(store, case):
    assert_true(stores.load(store, RECORDINGS / case / "traces.otlp.jsonl"), case)


@pytest.mark.parametrize("case", ["autogen_swarm_openlit", "langgraph_double_openinference"])
@pytest.mark.parametrize("direction", [1, -1])
def test_a_run_of_many_traces_comes_together_piece_by_piece(store, case, direction):
    spans = [span for part in files.read(RECORDINGS / case / "traces.otlp.jsonl") for span in part]
    spans = spans[::direction]
    assert_true(stores.fill(store, *(spans[at : at + 9] for at in range(0, len(spans), 9))), case)


def test_protobuf_and_json_hold_the_same_spans(store):
    folder = RECORDINGS / "openai_agents_openinference"
    db = stores.load(store, folder / "traces.pb", folder / "traces.otlp.jsonl")
    assert db.sql("from spans").height == 16
    assert_true(db, folder.name)


def test_any_traces_id_finds_its_run(store):
    db = stores.load(store, RECORDINGS / "autogen_swarm_openlit" / "traces.otlp.jsonl")
    [run_id] = db.runs()["run_id"]
    members = db.sql("select distinct trace_id from spans where run_id = $id", {"id": run_id})
    assert members.height == 30
    assert db.postmortem(members["trace_id"].max()[:10]).run_id == run_id

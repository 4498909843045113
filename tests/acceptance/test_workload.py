"""The reference workload knows the right answers."""

import json
import sys

import pytest

import workload
from hoptrace_collector import connect
from support import stores
from support.processes import collector, hoptrace, run

TOKENS = ("model_calls", "input_tokens", "cache_read_tokens", "output_tokens", "count")


def assert_true(db, truth):
    handoffs = {name.split()[0]: row for name, row in stores.handoffs(db).items()}
    for found, expected in ((stores.agents(db), truth["agents"]), (handoffs, truth["handoffs"])):
        assert found.keys() == expected.keys()
        for name, figures in expected.items():
            for column, value in figures.items():
                exact = value if column in TOKENS else pytest.approx(value, rel=1e-9)
                assert found[name][column] == exact, (name, column)
    stores.assert_balanced(db)


def test_imported(tmp_path, store):
    file = tmp_path / "runs.jsonl"
    made = run([sys.executable, workload.__file__, "--runs", 1000, "--seed", 7, "--out", file])
    hoptrace("import", file, "--store", store)
    assert connect(store).runs().height == 1000
    assert_true(connect(store), json.loads(made.stdout))


def test_posted_twice_to_a_collector(store):
    load = workload.Workload(seed=8, content=False)
    bodies = [request.SerializeToString() for request in load.requests(1000)]
    with collector(store) as server:
        workload.post(f"{server.url}/v1/traces", bodies + bodies[::-3])
        assert_true(connect(server.url), vars(load.truth))

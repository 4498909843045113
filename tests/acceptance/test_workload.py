"""Checks attribution against the ground truth of the reference workload."""

import json
import sys

import pytest

import workload
from hoptrace_collector import connect
from support import stores
from support.processes import collector, hoptrace, run

pytestmark = pytest.mark.slow

EXACT_COLUMNS = ("model_calls", "input_tokens", "cache_read_tokens", "output_tokens", "count")


def assert_matches_truth(db, truth):
    handoffs = {name.split()[0]: row for name, row in stores.handoffs(db).items()}
    for actual, expected in ((stores.agents(db), truth["agents"]), (handoffs, truth["handoffs"])):
        assert actual.keys() == expected.keys()
        for name, figures in expected.items():
            for column, value in figures.items():
                wanted = value if column in EXACT_COLUMNS else pytest.approx(value, rel=1e-9)
                assert actual[name][column] == wanted, (name, column)
    stores.assert_balanced(db)


def test_imported_runs_match_the_ground_truth(tmp_path, store):
    file = tmp_path / "runs.jsonl"
    generator = run([sys.executable, workload.__file__, "--runs", 1000, "--seed", 7, "--out", file])
    hoptrace("import", file, "--store", store)
    assert connect(store).runs().height == 1000
    assert_matches_truth(connect(store), json.loads(generator.stdout))


def test_runs_posted_twice_to_a_collector_match_the_ground_truth(store):
    reference = workload.Workload(seed=8, content=False)
    bodies = [request.SerializeToString() for request in reference.requests(1000)]
    with collector(store) as server:
        workload.post(f"{server.url}/v1/traces", bodies + bodies[::-3])
        assert_matches_truth(connect(server.url), vars(reference.truth))

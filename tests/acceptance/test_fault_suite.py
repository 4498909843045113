"""A small sample of `benchmarks/faults.py`, checked against the same thresholds."""

import pytest

from fault_suite.faults import FAULTS
from fault_suite.plans import plans
from fault_suite.results import accuracy, false_alarm_rate, format_table, run_suite
from fault_suite.teams import TEAMS

pytestmark = pytest.mark.slow

SEED = 1
RUNS = len(FAULTS) * len(TEAMS)


def test_a_seed_fixes_plans_that_put_every_fault_in_every_team():
    first_draw = plans(SEED, RUNS)
    assert first_draw == plans(SEED, RUNS) != plans(SEED + 1, RUNS)
    planted = {(plan.fault, plan.team) for plan in first_draw}
    assert planted == {(fault, team) for fault in (None, *FAULTS) for team in TEAMS}


def test_the_first_suspect_is_the_culprit_and_healthy_runs_have_none(traced, store):
    results = run_suite(store, SEED, RUNS)
    assert accuracy(results) >= 0.90, format_table(results)
    assert false_alarm_rate(results) <= 0.02, format_table(results)

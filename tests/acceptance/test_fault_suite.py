"""A small sample of `benchmarks/faults.py`, held to the same thresholds."""

from fault_suite.faults import FAULTS
from fault_suite.plans import plans
from fault_suite.results import accused, measure, right, table
from fault_suite.teams import TEAMS

SEED = 1
RUNS = len(FAULTS) * len(TEAMS)


def test_a_seed_fixes_plans_that_put_every_fault_in_every_team():
    drawn = plans(SEED, RUNS)
    assert drawn == plans(SEED, RUNS) != plans(SEED + 1, RUNS)
    planted = {(plan.fault, plan.team) for plan in drawn}
    assert planted == {(fault, team) for fault in (None, *FAULTS) for team in TEAMS}


def test_the_first_suspect_is_the_culprit_and_healthy_runs_have_none(traced, store):
    results = measure(store, SEED, RUNS)
    assert right(results) >= 0.90, table(results)
    assert accused(results) <= 0.02, table(results)

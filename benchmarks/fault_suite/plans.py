"""The plan for each run, drawn at random before it starts. The plans are the ground truth."""

import random
from dataclasses import dataclass

from fault_suite.faults import FAULTS, REQUIRED_FORMATS
from fault_suite.notes import FORMAT_BY_ROLE
from fault_suite.teams import TEAMS

_WORKERS = [role for role in FORMAT_BY_ROLE if role != "supervisor"]


@dataclass(frozen=True)
class Plan:
    seed: int
    team: str
    route: list[str]  # The agents that do the work, in order. The last one shows the symptom.
    symptom: str  # How a wrong figure would show: "exception" or "score".
    has_contracts: bool
    fault: str | None
    hops: int  # The number of handoffs from the culprit to the last agent.

    @property
    def culprit_index(self):
        return len(self.route) - 1 - self.hops if self.fault else None

    @property
    def culprit(self):
        return self.route[self.culprit_index] if self.fault else None


def plans(seed, runs):
    """Return `runs` faulty and `runs` healthy plans, shuffled. Faults rotate over the teams."""
    rng = random.Random(seed)
    teams, faults = list(TEAMS), list(FAULTS)
    all_plans = [_draw_plan(rng, teams[n % len(teams)], None) for n in range(runs)]
    for n in range(runs):
        cycle, fault_index = divmod(n, len(faults))
        all_plans.append(
            _draw_plan(rng, teams[(cycle + fault_index) % len(teams)], faults[fault_index])
        )
    rng.shuffle(all_plans)
    return all_plans


def _draw_plan(rng, team, fault):
    while True:
        route = _WORKERS[: rng.randint(4, len(_WORKERS))]
        if team == "hub":
            route = [role for worker in route[:5] for role in ("supervisor", worker)]
            route += ["supervisor"] * rng.randint(0, 1)
        # With a contract, schema drift would be a violation, which is easier to detect.
        has_contracts = fault == "broken contract" or (
            fault != "schema drift" and rng.random() < 0.3
        )
        symptom = rng.choice(("exception", "score"))
        plan = Plan(
            rng.getrandbits(64), team, route, symptom, has_contracts, fault, rng.randint(1, 3)
        )
        if fault not in REQUIRED_FORMATS or FORMAT_BY_ROLE[plan.culprit] in REQUIRED_FORMATS[fault]:
            return plan

"""What each run is to do, drawn before it starts. This is the ground truth."""

import random
from dataclasses import dataclass

from fault_suite.faults import FAULTS, NEEDS_FORM
from fault_suite.notes import FORMS
from fault_suite.teams import TEAMS

_WORKERS = [role for role in FORMS if role != "supervisor"]


@dataclass(frozen=True)
class Plan:
    seed: int
    team: str
    route: list[str]  # Who holds the work, in order. The last one meets the symptom.
    symptom: str  # How a wrong figure would show: "exception" or "score".
    typed: bool  # Whether the agents declare contracts.
    fault: str | None
    hops: int

    @property
    def at(self):
        return len(self.route) - 1 - self.hops if self.fault else None

    @property
    def culprit(self):
        return self.route[self.at] if self.fault else None


def plans(seed, runs):
    """`runs` faulty and `runs` healthy, shuffled, with each fault spread over the teams."""
    rng = random.Random(seed)
    teams, faults = list(TEAMS), list(FAULTS)
    drawn = [_draw(rng, teams[n % len(teams)], None) for n in range(runs)]
    for n in range(runs):
        lap, fault = divmod(n, len(faults))
        drawn.append(_draw(rng, teams[(lap + fault) % len(teams)], faults[fault]))
    rng.shuffle(drawn)
    return drawn


def _draw(rng, team, fault):
    while True:
        route = _WORKERS[: rng.randint(4, len(_WORKERS))]
        if team == "hub":
            route = [role for worker in route[:5] for role in ("supervisor", worker)]
            route += ["supervisor"] * rng.randint(0, 1)
        # Under a contract, drift would be a breach, which is easier to see.
        typed = fault == "broken contract" or (fault != "schema drift" and rng.random() < 0.3)
        symptom = rng.choice(("exception", "score"))
        plan = Plan(rng.getrandbits(64), team, route, symptom, typed, fault, rng.randint(1, 3))
        if fault not in NEEDS_FORM or FORMS[plan.culprit] in NEEDS_FORM[fault]:
            return plan

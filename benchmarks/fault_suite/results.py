"""Running the plans, and marking the post-mortems against them."""

from dataclasses import dataclass
from pathlib import Path

import hoptrace
from fault_suite.faults import FAULTS
from fault_suite.plans import Plan, plans
from fault_suite.play import Play
from fault_suite.teams import TEAMS
from hoptrace_analysis.reports.run.postmortem import postmortem
from hoptrace_collector.client.query import open_query

MIN_RIGHT = 0.90
MAX_ACCUSED = 0.02
_CAVEAT = """\
The faults are planted, in scripted teams, so these are not rates for real systems.
A fluent wrong answer leaves no mark in a trace, and is out of these rules' reach.
Each fault is planted before its symptom, so "last agent" is right only if an agent acts twice."""


@dataclass(frozen=True)
class Result:
    plan: Plan
    run_id: str
    verdict: str
    # Whom each method blames.
    suspect: str | None
    first_error: str | None
    last_agent: str | None


def measure(store, seed, runs):
    hoptrace.init(store=store, instrument_clients=False)
    played = []
    for plan in plans(seed, runs):
        played.append(Play(plan).run())
        if not hoptrace.flush():  # Scripted agents make spans faster than any real ones.
            raise RuntimeError("the spans were not saved")
    with open_query(Path(store)) as query:
        return [_result(play, postmortem(query, play.run_id)) for play in played]


def _result(play, report):
    suspect = next(iter(report.suspects["agent"]), None)
    # The simple rules are asked only about runs that went wrong.
    others = (play.first_error, play.plan.route[-1]) if play.plan.fault else (None, None)
    return Result(play.plan, play.run_id, report.verdict, suspect, *others)


def right(results, method="suspect"):
    faulty = [r for r in results if r.plan.fault]
    return sum(getattr(r, method) == r.plan.culprit for r in faulty) / max(len(faulty), 1)


def accused(results):
    healthy = [r for r in results if not r.plan.fault]
    return sum(r.suspect is not None for r in healthy) / max(len(healthy), 1)


def table(results):
    def line(label, *cells):
        return (f"{label:<22}" + "".join(f"{cell:>15}" for cell in cells)).rstrip()

    def row(label, some):
        faulty = sum(r.plan.fault is not None for r in some)
        healthy = [r.suspect is not None for r in some if not r.plan.fault]
        rates = [f"{right(some, m):.1%}" for m in ("suspect", "first_error", "last_agent")]
        alarms = f"{sum(healthy)} of {len(healthy)}" if healthy else ""
        return line(label, faulty, *(rates if faulty else "---"), alarms)

    faulty = [r for r in results if r.plan.fault]
    lines = [
        line("", "", "right agent:", "blame the", "blame the", "healthy runs"),
        line("", "faulty runs", "first suspect", "first error", "last agent", "with suspect"),
        row("all", results),
        "",
        *(row(team, [r for r in results if r.plan.team == team]) for team in TEAMS),
        "",
        *(row(fault, [r for r in faulty if r.plan.fault == fault]) for fault in FAULTS),
        "",
        *(row(f"hops: {n}", [r for r in faulty if r.plan.hops == n]) for n in (1, 2, 3)),
        *(
            row(f"symptom: {symptom}", [r for r in faulty if r.plan.symptom == symptom])
            for symptom in ("exception", "score")
        ),
    ]
    return "\n".join([*lines, "", _CAVEAT])

"""Runs the plans, and scores the post-mortems against them."""

from dataclasses import dataclass
from pathlib import Path

import hoptrace
from fault_suite.faults import FAULTS
from fault_suite.plans import Plan, plans
from fault_suite.play import Play
from fault_suite.teams import TEAMS
from hoptrace_analysis.reports.run.postmortem import postmortem
from hoptrace_collector.client.query import open_query

MIN_ACCURACY = 0.90
MAX_FALSE_ALARM_RATE = 0.02
_CAVEAT = """\
The faults are planted, in scripted teams, so these are not rates for real systems.
Each fault is planted before its symptom, so "last agent" is right only if an agent acts twice."""


@dataclass(frozen=True)
class Result:
    plan: Plan
    run_id: str
    verdict: str
    # The agent that each method blames: the post-mortem, and two simple baselines.
    suspect: str | None
    first_error: str | None
    last_agent: str | None
    confidence: str | None


def run_suite(store, seed, runs):
    hoptrace.init(store=store, instrument_clients=False)
    scenarios = []
    for plan in plans(seed, runs):
        scenarios.append(Play(plan).run())
        if not hoptrace.flush():  # Scripted agents make spans faster than any real ones.
            raise RuntimeError("the spans were not saved")
    with open_query(Path(store)) as query:
        return [_to_result(scenario, postmortem(query, scenario.run_id)) for scenario in scenarios]


def _to_result(scenario, report):
    suspect = next(iter(report.suspects["agent"]), None)
    # The baselines are only applied to faulty runs.
    baselines = (
        (scenario.first_failed_agent, scenario.plan.route[-1])
        if scenario.plan.fault
        else (None, None)
    )
    confidence = next(iter(report.suspects["confidence"]), None)
    return Result(scenario.plan, scenario.run_id, report.verdict, suspect, *baselines, confidence)


def accuracy(results, method="suspect"):
    """Return the share of faulty runs in which this method blames the culprit."""
    faulty = [result for result in results if result.plan.fault]
    correct = sum(getattr(result, method) == result.plan.culprit for result in faulty)
    return correct / max(len(faulty), 1)


def false_alarm_rate(results):
    healthy = [result for result in results if not result.plan.fault]
    return sum(result.suspect is not None for result in healthy) / max(len(healthy), 1)


def format_table(results):
    def format_line(label, *cells):
        return (f"{label:<22}" + "".join(f"{cell:>15}" for cell in cells)).rstrip()

    def format_row(label, subset):
        faulty = sum(result.plan.fault is not None for result in subset)
        healthy = [result.suspect is not None for result in subset if not result.plan.fault]
        rates = [
            f"{accuracy(subset, method):.1%}" for method in ("suspect", "first_error", "last_agent")
        ]
        alarms = f"{sum(healthy)} of {len(healthy)}" if healthy else ""
        return format_line(label, faulty, *(rates if faulty else "---"), alarms)

    def format_rows(subset, field, values, prefix=""):
        """Yield a row for each of these values of a field of the plan."""
        for value in values:
            matching = [result for result in subset if getattr(result.plan, field) == value]
            yield format_row(f"{prefix}{value}", matching)

    faulty = [result for result in results if result.plan.fault]
    lines = [
        format_line("", "", "right agent:", "blame the", "blame the", "healthy runs"),
        format_line(
            "", "faulty runs", "first suspect", "first error", "last agent", "with suspect"
        ),
        format_row("all", results),
        "",
        *format_rows(results, "team", TEAMS),
        "",
        *format_rows(faulty, "fault", FAULTS),
        "",
        *format_rows(faulty, "hops", (1, 2, 3), "hops: "),
        *format_rows(faulty, "symptom", ("exception", "score"), "symptom: "),
        "",
        *(
            format_row(f"confidence: {level}", [r for r in faulty if r.confidence == level])
            for level in ("high", "medium", "low")
        ),
    ]
    return "\n".join([*lines, "", _CAVEAT])

"""Detects `budget_exceeded`: a spending cap refused a model call."""

from collections import defaultdict
from collections.abc import Iterator

from hoptrace_analysis.formatting.humanize import money, share
from hoptrace_analysis.model import BudgetStop, Finding, FindingKind, Run, Severity, Step

_MAX_SPENDERS = 4


def detect_budget_stop(run: Run) -> Iterator[Finding]:
    stops = [(step, step.budget_stop) for step in run.steps if step.budget_stop]
    if not stops:
        return
    run.depends_on_prices = True
    step, stop = min(stops, key=lambda each: each[0].end)
    spenders, where = _spenders(run, step, stop)
    ranked = sorted(spenders.items(), key=lambda item: (-item[1], item[0]))[:_MAX_SPENDERS]
    parts = [f"{agent} {money(usd)} ({share(usd, stop.spent_usd)})" for agent, usd in ranked if usd]
    summary = f"a spending cap of {money(stop.max_usd)} refused a model call"
    if parts:
        summary += f" after {money(stop.spent_usd)} was spent{where}: {', '.join(parts)}"
    top_spender = ranked[0][0] if ranked else None
    yield Finding(
        BUDGET_EXCEEDED,
        step,
        step,
        summary,
        step.end,
        agent=top_spender,
        signature="a spending cap refused a model call",
    )


def _spenders(run: Run, step: Step, stop: BudgetStop) -> tuple[dict[str, float], str]:
    """Who spent the money, and a phrase that says where, if that was not all in this run.

    The run's own calls are preferred, because the shim does not know a framework's agents.
    """
    spenders: dict[str, float] = defaultdict(float)
    for call in run.calls:
        if call.cost_usd and call.step.end <= step.end:
            spenders[call.step.turn.agent] += call.cost_usd
    difference = sum(spenders.values()) - stop.spent_usd
    if abs(difference) < 1e-9:
        return spenders, ""
    return stop.spenders, ", by the count of the process that has the cap"


BUDGET_EXCEEDED = FindingKind(
    name="budget_exceeded",
    severity=Severity.MEDIUM,
    title="Budget exceeded",
    advice="Check the agent that spent the most for a loop or a growing prompt, or raise "
    "max_cost_usd.",
    detector=detect_budget_stop,
    needs_content=False,
    wastes_calls=False,
)

"""Computes what each finding wasted. A call counts once, for the first finding that claims it."""

from collections.abc import Mapping
from dataclasses import replace

from hoptrace._pricing.calculator import price_model_call
from hoptrace._pricing.usage import Usage
from hoptrace_analysis.findings.errors import ERROR
from hoptrace_analysis.model import Call, CostSum, Run


def count_waste(run: Run) -> None:
    counted: set[Call] = set()
    for finding in sorted(run.findings, key=lambda each: not each.is_root_cause):
        turn = finding.step.turn
        if finding.kind is ERROR and turn.failure is not None and not finding.wasted_calls:
            finding.wasted_calls = turn.calls
        cost, finding.counted_calls = CostSum(), []
        for call in finding.wasted_calls:
            if call not in counted:
                counted.add(call)
                cost.add(call)
                finding.counted_calls.append(call)
        finding.wasted_usd = (
            None if not finding.kind.wastes_calls and not finding.wasted_calls else cost.usd
        )
    for finding in run.findings:
        if finding.better_usage:
            rest = {
                call: each for call, each in finding.better_usage.items() if call not in counted
            }
            finding.wasted_usd = saving_usd(run, rest)


def saving_usd(run: Run, better_usage: Mapping[Call, Usage]) -> float | None:
    """How much less the calls would have cost with this usage. None if one has no rates."""
    run.depends_on_prices = True
    saving, prices = 0.0, run.read_prices()
    for call, usage in better_usage.items():
        if (request := call.request) is None:
            continue
        actual, better = (
            price_model_call(
                prices, replace(request, usage=each, reported_cost_usd=None), call.step.start
            ).input_usd
            for each in (request.usage, usage)
        )
        if actual is None or better is None:
            return None
        saving += actual - better
    return max(saving, 0.0)

"""Computes what each finding wasted. A call counts once, for the first finding that claims it."""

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

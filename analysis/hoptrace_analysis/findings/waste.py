"""What each finding wasted. A call is counted once, for the first finding that claims it."""

from hoptrace_analysis.model import Bill, Call, Run

# These spoil or slow something, but are not themselves paid for.
_UNCOSTED = ("queue_wait", "incomplete_trace", "bloated_handoff")


def count_waste(run: Run) -> None:
    counted: set[Call] = set()
    for finding in sorted(run.findings, key=lambda each: not each.is_prime):
        turn = finding.step.turn
        if finding.kind == "error" and turn.failure is not None and not finding.wastes:
            finding.wastes = turn.calls
        bill = Bill()
        for call in finding.wastes:
            if call not in counted:
                counted.add(call)
                bill.add(call)
        finding.wasted_usd = None if finding.kind in _UNCOSTED and not finding.wastes else bill.usd

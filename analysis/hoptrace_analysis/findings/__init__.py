"""Findings: problems that small rule-based detectors see in a run's spans. No model is called.

To add a kind, write its detector, declare a `FindingKind` beside it, and list that in `KINDS`.
"""

from hoptrace_analysis.content.results import collect_results
from hoptrace_analysis.findings import (
    answers,
    budget,
    cache,
    duplicates,
    errors,
    messages,
    payloads,
    repeats,
    schema_drift,
    spending,
    state,
)
from hoptrace_analysis.findings.expired import with_saved_findings
from hoptrace_analysis.findings.waste import count_waste
from hoptrace_analysis.model import FindingKind, Run

# Detectors run in this order, and each can read what the earlier ones put in `run.findings`.
KINDS: dict[str, FindingKind] = {
    kind.name: kind
    for kind in (
        payloads.MALFORMED_PAYLOAD,
        errors.ERROR,
        answers.INVALID_TOOL_CALL,
        answers.IGNORED_FAILURE,
        answers.NO_EVIDENCE,
        answers.UNSOURCED_CLAIM,
        errors.INCOMPLETE_TRACE,
        budget.BUDGET_EXCEEDED,
        messages.UNREAD_MESSAGE,
        state.LOST_UPDATE,
        state.STALE_READ,
        repeats.LOOP,
        repeats.RETRY_STORM,
        duplicates.DUPLICATE_WORK,
        spending.BLOATED_HANDOFF,
        spending.QUEUE_WAIT,
        spending.IDLE_SPEND,
        cache.CACHE_MISS,
        schema_drift.SCHEMA_DRIFT,
    )
}


def detect_findings(run: Run) -> None:
    run.findings = []
    collect_results(run)
    for kind in KINDS.values():
        if not kind.needs_other_runs:
            run.findings += kind.detector(run)
    run.findings = with_saved_findings(run, KINDS)
    sort_findings(run)
    count_waste(run)


def sort_findings(run: Run) -> None:
    """Drop those that are turned off. Those that failed the run come first, then by severity."""
    run.findings = list(filter(run.reports, run.findings))
    run.findings.sort(key=lambda f: (0 if f.fails_run else f.kind.severity, f.at_ns, f.step.ref))

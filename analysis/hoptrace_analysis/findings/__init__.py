"""Findings: one small detector for each kind, with spans as its evidence. No model is asked."""

from collections.abc import Callable, Iterable

from hoptrace_analysis.attribution.expiry import with_remembered
from hoptrace_analysis.findings import errors, messages, payloads, repeats, spending, state
from hoptrace_analysis.findings.waste import count_waste
from hoptrace_analysis.model import Finding, Run

_DETECTORS: tuple[Callable[[Run], Iterable[Finding]], ...] = (
    payloads.malformed_payloads,
    errors.errors,
    errors.incomplete_trace,
    messages.unread_messages,
    state.lost_updates,
    state.stale_reads,
    repeats.loops,
    repeats.retry_storms,
    repeats.duplicate_work,
    spending.bloated_handoffs,
    spending.queue_waits,
    spending.idle_spend,
)
# Gravest first. An error that failed the run comes before them all.
_GRAVITY = {
    **dict.fromkeys(("malformed_payload", "schema_drift", "lost_update", "unread_message"), 1),
    **dict.fromkeys(("loop", "retry_storm", "stale_read", "incomplete_trace"), 2),
    **dict.fromkeys(("duplicate_work", "idle_spend", "bloated_handoff", "queue_wait"), 3),
    "error": 4,
}
KINDS = tuple(_GRAVITY)


def detect(run: Run) -> None:
    run.findings = []
    for detector in _DETECTORS:
        run.findings += detector(run)
    run.findings = with_remembered(run, run.findings)
    rank(run)
    count_waste(run)


def rank(run: Run) -> None:
    run.findings.sort(key=lambda f: (0 if f.fails_run else _GRAVITY[f.kind], f.at_ns, f.step.ref))

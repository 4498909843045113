"""Findings on spans whose content has expired."""

from collections.abc import Mapping

from hoptrace_analysis.model import Finding, FindingKind, Run
from hoptrace_analysis.model.expired_format import decode_finding, is_expired, record_of
from hoptrace_analysis.model.span import EXPIRED


def with_saved_findings(run: Run, kinds: Mapping[str, FindingKind]) -> list[Finding]:
    """The run's findings, with those on expired spans replaced by the ones saved at expiry."""
    expired = [step for step in run.steps if EXPIRED in step.span.attributes]
    if not expired:
        return run.findings
    findings = [f for f in run.findings if not (f.kind.needs_content and is_expired(f.step.span))]
    steps = {step.span.span_id: step for step in run.steps}
    calls = {call.step.span.span_id: call for call in run.calls}
    for step in expired:
        for stored in record_of(step.span).get("findings", ()):
            findings.append(decode_finding(stored, step, steps, calls, kinds))
    return findings

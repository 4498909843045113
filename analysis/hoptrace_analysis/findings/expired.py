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
    _complete_older_records(findings, run.findings)
    return findings


def _complete_older_records(findings: list[Finding], detected: list[Finding]) -> None:
    """An earlier release saved no signature, and of the suspects only the first."""
    signatures = {(finding.kind, finding.step): finding.signature for finding in detected}
    older = [finding for finding in findings if not finding.signature]
    for finding in older:
        finding.signature = signatures.get((finding.kind, finding.step), "")
    root_cause = next((finding for finding in older if finding.is_root_cause), None)
    failure = next((finding for finding in older if finding.fails_run), None)
    if root_cause and failure and not root_cause.fails_run:
        failure.caused_by = root_cause.problem

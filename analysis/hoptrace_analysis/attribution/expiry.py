"""Saves on an expiring span what the analysis read from its content, so rebuilds give equal facts.

Agent names, response ids, sizes and most findings can come from content.
"""

import hashlib

import orjson

from hoptrace._protocol import semconv
from hoptrace_analysis import dialects
from hoptrace_analysis.content import payloads
from hoptrace_analysis.model import Finding, Run, Step, expired_format
from hoptrace_analysis.model.expired_format import is_expired
from hoptrace_analysis.model.span import EXPIRED, Span

# These need no content, and a late span may put an end to them.
_FOUND_AFRESH = ("incomplete_trace", "queue_wait")


def remember(step: Step, findings: list[Finding], stripped: Span) -> None:
    """Add the `hoptrace.expired` attribute to `stripped`, the step's span without its content."""
    sides = {semconv.INPUT: payloads.given(step), semconv.OUTPUT: payloads.gave(step)}
    for side, value in sides.items():
        if value.digest is None and value.text is not None:
            digest = hashlib.sha256(value.text.encode()).hexdigest()[:16]
            stripped.attributes[side + semconv.DIGEST] = digest
    before, after = dialects.read(step.span)[0], dialects.read(stripped)[0]
    stored = {
        "step": expired_format.encode(expired_format.STEP, before, after),
        "request": before.request
        and expired_format.encode(expired_format.REQUEST, before.request, after.request),
        "findings": [
            expired_format.encode_finding(each)
            for each in findings
            if each.kind not in _FOUND_AFRESH
        ],
    }
    non_empty = {name: part for name, part in stored.items() if part}
    stripped.attributes[EXPIRED] = orjson.dumps(non_empty).decode()


def with_remembered(run: Run, found: list[Finding]) -> list[Finding]:
    """On an expired span, the findings are those that were made while it had its content."""
    expired = [step for step in run.steps if EXPIRED in step.span.attributes]
    if not expired:
        return found
    findings = [f for f in found if f.kind in _FOUND_AFRESH or not is_expired(f.step.span)]
    steps = {step.span.span_id: step for step in run.steps}
    calls = {call.step.span.span_id: call for call in run.calls}
    for step in expired:
        for stored in expired_format.record_of(step.span).get("findings", ()):
            findings.append(expired_format.decode_finding(stored, step, steps, calls))
    return findings

"""What a span keeps of its content once that is removed, so that a rebuild finds the same.

Agent names, response ids and sizes may be read from content, and so are most findings. They are
kept as JSON in one attribute. That is a stored format: its keys are the names of `Step`'s,
`Request`'s and `Finding`'s fields, and its roles the names of `Role`'s members.
"""

import hashlib
from dataclasses import fields
from typing import Any

import orjson

from hoptrace import _names
from hoptrace_analysis import dialects
from hoptrace_analysis.dialects import content
from hoptrace_analysis.dialects.memo import STEP_FIELDS, memo_of
from hoptrace_analysis.model import Finding, Request, Run, Step
from hoptrace_analysis.spans import EXPIRED, Span

# These need no content, and a late span may put an end to them.
_FOUND_AFRESH = ("incomplete_trace", "queue_wait")
_FINDING_FIELDS = (
    "kind",
    "summary",
    "at_ns",
    "agent",
    "fails_run",
    "is_return",
    "is_astray",
    "is_prime",
)


def is_expired(span: Span) -> bool:
    return EXPIRED in span.attributes


def remember(step: Step, findings: list[Finding], bare: Span) -> None:
    """Add to `bare`, which is the step's span without content, what the analysis would miss."""
    sides = {_names.INPUT: content.given(step), _names.OUTPUT: content.gave(step)}
    for side, held in sides.items():
        if held.digest is None and held.text is not None:
            digest = hashlib.sha256(held.text.encode()).hexdigest()[:16]
            bare.attributes[side + _names.DIGEST] = digest
    whole, left = dialects.read(step.span)[0], dialects.read(bare)[0]
    memo = {
        "step": _lost(whole, left, STEP_FIELDS),
        "request": whole.request
        and _lost(whole.request, left.request, [field.name for field in fields(Request)]),
        "findings": [_saved(each) for each in findings if each.kind not in _FOUND_AFRESH],
    }
    kept = {name: part for name, part in memo.items() if part}
    bare.attributes[EXPIRED] = orjson.dumps(kept, list).decode()


def with_remembered(run: Run, found: list[Finding]) -> list[Finding]:
    """On an expired span, the findings are those that were made while it had its content."""
    expired = [step for step in run.steps if EXPIRED in step.span.attributes]
    if not expired:
        return found
    findings = [f for f in found if f.kind in _FOUND_AFRESH or not is_expired(f.step.span)]
    steps = {step.span.span_id: step for step in run.steps}
    calls = {call.step.span.span_id: call for call in run.calls}
    for step in expired:
        for saved in memo_of(step.span).get("findings", ()):
            finding = Finding(
                step=step,
                cause=steps.get(saved["cause"], step),
                evidence=[steps[each] for each in saved["evidence"] if each in steps],
                wastes=[calls[each] for each in saved["wastes"] if each in calls],
                **{name: saved[name] for name in _FINDING_FIELDS if name in saved},
            )
            findings.append(finding)
    return findings


def _lost(whole: object, left: object, names: Any) -> dict[str, Any]:
    values = {name: getattr(whole, name) for name in names}
    return {
        name: getattr(value, "name", value) if name.endswith("role") else value
        for name, value in values.items()
        if left is None or value != getattr(left, name)
    }


def _saved(finding: Finding) -> dict[str, Any]:
    return {name: getattr(finding, name) for name in _FINDING_FIELDS} | {
        "cause": finding.cause.span.span_id,
        "evidence": [step.span.span_id for step in finding.evidence],
        "wastes": [call.step.span.span_id for call in finding.wastes],
    }

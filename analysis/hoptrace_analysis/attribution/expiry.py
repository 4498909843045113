"""Prepares a span for content expiry, so that a later rebuild gives the same facts.

Agent names, response ids, sizes and most findings can come from content, so they are saved first.
"""

import hashlib

import orjson

from hoptrace._protocol import semconv
from hoptrace_analysis import dialects
from hoptrace_analysis.content import payloads
from hoptrace_analysis.model import Finding, Step, expired_format
from hoptrace_analysis.model.span import EXPIRED, Span


def save_expired_record(step: Step, findings: list[Finding], stripped: Span) -> None:
    """Add the `hoptrace.expired` attribute to `stripped`, the step's span without its content."""
    sides = {semconv.INPUT: payloads.input_of(step), semconv.OUTPUT: payloads.output_of(step)}
    for side, value in sides.items():
        if value.digest is None and value.text is not None:
            digest = hashlib.sha256(value.text.encode()).hexdigest()[:16]
            stripped.attributes[side + semconv.DIGEST] = digest
    before, after = dialects.read(step.span)[0], dialects.read(stripped)[0]
    stored = {
        "step": expired_format.encode(expired_format.STEP, before, after),
        "request": before.request
        and expired_format.encode(expired_format.REQUEST, before.request, after.request),
        "counts": before.counts
        and expired_format.encode(expired_format.REQUEST, before.counts, after.counts),
        "findings": [
            expired_format.encode_finding(each) for each in findings if each.kind.needs_content
        ],
    }
    non_empty = {name: part for name, part in stored.items() if part}
    stripped.attributes[EXPIRED] = orjson.dumps(non_empty).decode()

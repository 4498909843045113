"""Log records, which are stored as children of their span, and evaluation events."""

import hashlib
from collections.abc import Collection

from hoptrace._protocol import semconv
from hoptrace_analysis.model import Role, Step
from hoptrace_analysis.model.attributes import number, text
from hoptrace_analysis.model.span import LOG_SCOPE, Span

EVALUATION = "gen_ai.evaluation.result"
SCORE_LABEL = "gen_ai.evaluation.score.label"
_LABEL_VALUES = {
    "pass": 1.0,
    "correct": 1.0,
    "relevant": 1.0,
    "fail": 0.0,
    "incorrect": 0.0,
    "not_relevant": 0.0,
}


def applies_to(scope: str, keys: Collection[str]) -> bool:
    return scope == LOG_SCOPE


def read(span: Span, step: Step) -> None:
    attributes = span.attributes
    step.counts = step.counts or step.request
    step.role, step.request, step.agent, step.label = Role.SCORE, None, None, None
    if span.name == EVALUATION:
        label = text(attributes, SCORE_LABEL) or ""
        value = number(attributes.get(semconv.SCORE_VALUE))
        step.label = text(attributes, semconv.SCORE_NAME) or "score"
        step.value = _LABEL_VALUES.get(label.lower()) if value is None else value
        step.message_id = text(attributes, semconv.RESPONSE_ID)


def evaluations(span: Span) -> list[Span]:
    """Turn a span's evaluation events into log records, so that both are read the same way."""
    records = []
    for index, event in enumerate(span.events):
        if event["name"] == EVALUATION:
            span_id = hashlib.sha256(f"{span.span_id} {index}".encode()).hexdigest()[:16]
            at_ns = min(event["time_ns"], 2**63 - 1) or span.start_ns
            record = Span(span.trace_id, span_id, span.span_id, EVALUATION, at_ns, at_ns)
            record.scope, record.attributes = LOG_SCOPE, event["attributes"]
            records.append(record)
    return records

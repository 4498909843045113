"""A post-mortem's verdict: how the run went, as a value and as a sentence."""

from enum import StrEnum
from typing import NamedTuple

from hoptrace_analysis.findings.budget import BUDGET_EXCEEDED
from hoptrace_analysis.findings.errors import ERROR, INCOMPLETE_TRACE
from hoptrace_analysis.formatting.humanize import plural
from hoptrace_analysis.model import Run, Severity
from hoptrace_analysis.rootcause.suspects import Diagnosis

_MAX_SPANS = 6


class VerdictKind(StrEnum):
    FAILED = "failed"  # There is a symptom: an error, a low score, or a step the user asked about.
    INCOMPLETE = "incomplete"
    PAUSED = "paused"
    STOPPED = "stopped"  # By its spending cap.
    NOT_A_RUN = "not_a_run"
    WARNING = "warning"  # No symptom, but findings that suggest something went wrong.
    HEALTHY = "healthy"


class Verdict(NamedTuple):
    kind: VerdictKind
    text: str


def verdict_on(run: Run, diagnosis: Diagnosis) -> Verdict:
    if run.status == "stopped":
        summary = next(f.summary for f in run.findings if f.kind is BUDGET_EXCEEDED)
        return Verdict(VerdictKind.STOPPED, f"Stopped: {summary}.")
    if diagnosis.symptoms:
        return Verdict(VerdictKind.FAILED, _describe_cause(diagnosis))
    if not run.is_listed:
        return Verdict(VerdictKind.NOT_A_RUN, _describe_other_trace(run))
    if run.status == "incomplete":
        summary = next(f.summary for f in run.findings if f.kind is INCOMPLETE_TRACE)
        return Verdict(VerdictKind.INCOMPLETE, f"Incomplete: {summary}.")
    if run.status == "paused":
        text = "Paused: the run is waiting to be resumed, and nothing has failed."
        return Verdict(VerdictKind.PAUSED, text)
    notable = [f for f in run.findings if f.kind not in (ERROR, INCOMPLETE_TRACE)]
    count = plural(len(notable), "finding")
    if any(finding.kind.severity is not Severity.WASTE for finding in notable):
        return Verdict(VerdictKind.WARNING, f"The run did not fail, but has {count} to review.")
    if notable:
        return Verdict(VerdictKind.HEALTHY, f"Healthy, with {count} about cost or time.")
    detail = "the run recovered from its errors" if run.findings else "no errors and no findings"
    return Verdict(VerdictKind.HEALTHY, f"Healthy: {detail}.")


def _describe_other_trace(run: Run) -> str:
    spans = [f"{step.span.name} [{step.span.span_id[:8]}]" for step in run.steps[:_MAX_SPANS]]
    more = ", …" if len(run.steps) > _MAX_SPANS else "."
    return (
        "Not a run: this trace has no agent, model call, tool or message, and is in no total. "
        f"It has {plural(len(run.steps), 'span')}: {', '.join(spans)}{more}"
    )


def _describe_cause(diagnosis: Diagnosis) -> str:
    if not diagnosis.suspects:
        return f"{diagnosis.symptoms[0].text}, but the evidence does not single out an agent."
    finding, symptom, _, confidence = diagnosis.suspects[0]
    consequence = f"Then {symptom.text.rstrip('.')}."
    if finding is not symptom.error:
        lead = "Possible cause" if confidence == "low" else "Likely cause"
        subject = f"{finding.blamed_agent} failed with " if finding.kind is ERROR else ""
        return f"{lead}: {subject}{finding.summary}. {consequence}"
    if finding.kind is not ERROR:
        return f"{finding.summary}."
    if finding.cause is not finding.step:
        call = f"{finding.blamed_agent}'s {finding.cause.span.name}"
        return f"Likely cause: the answer of {call}. {consequence}"
    origin = f"The failure began in {finding.blamed_agent}: {finding.summary}."
    return origin if diagnosis.suspects[1:] else f"{origin} No problem was found in its inputs."

"""A post-mortem's verdict: how the run went, as a value and as a sentence."""

from enum import StrEnum
from typing import NamedTuple

from hoptrace_analysis.findings.budget import BUDGET_EXCEEDED
from hoptrace_analysis.findings.errors import ERROR, INCOMPLETE_TRACE
from hoptrace_analysis.formatting.humanize import plural
from hoptrace_analysis.model import Finding, Run, Severity
from hoptrace_analysis.rootcause.coverage import Coverage
from hoptrace_analysis.rootcause.leads import Lead
from hoptrace_analysis.rootcause.suspects import Diagnosis

_MAX_SPANS = 6
_OFFER = 'To trace a doubtful figure or phrase, run hoptrace why "TEXT".'


class VerdictKind(StrEnum):
    FAILED = "failed"  # There is a symptom: an error, a low score, or a step the user asked about.
    INCOMPLETE = "incomplete"
    PAUSED = "paused"
    STOPPED = "stopped"  # By its spending cap.
    NOT_A_RUN = "not_a_run"
    WARNING = "warning"  # No symptom, but findings that suggest something went wrong.
    NO_FINDING = "no_finding"  # Which does not show that the answer is right.


class Verdict(NamedTuple):
    kind: VerdictKind
    headline: str
    details: tuple[str, ...] = ()  # Further sentences.

    @property
    def text(self) -> str:
        return " ".join([self.headline, *self.details])


def verdict_on(run: Run, diagnosis: Diagnosis, lead: Lead | None, coverage: Coverage) -> Verdict:
    """`lead` is the first suspect, if that is not a finding."""
    if run.status == "stopped":
        summary = next(f.summary for f in run.findings if f.kind is BUDGET_EXCEEDED)
        return Verdict(VerdictKind.STOPPED, f"Stopped: {summary}.")
    if diagnosis.symptoms and lead:
        return _verdict_from_lead(diagnosis, lead, coverage)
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
    notable = [f for f in run.findings if _is_notable(f)]
    if notable:
        first, others = notable[0], len(notable) - 1
        doubt = "its answer may be wrong" if first.kind.is_wrong_answer else "something went wrong"
        subject = f"{first.blamed_agent}'s step failed with " if first.kind is ERROR else ""
        headline = f"The run did not fail, but {doubt}: {subject}{_sentence(first.summary)}"
        more = [f"It has {plural(others, 'other finding')} to review."] if others else []
        return Verdict(VerdictKind.WARNING, headline, tuple(more))
    waste = sum(finding.kind is not ERROR for finding in run.findings)
    aside = f", apart from {waste} about cost or time" if waste else ""
    aside = aside or (", apart from errors that the run recovered from" if run.findings else "")
    headline = f"No finding{aside}. That does not show that the answer is right."
    return Verdict(VerdictKind.NO_FINDING, headline, _limits(coverage))


def _sentence(text: str) -> str:
    return text if text.endswith((".”", "!”", "?”")) else f"{text}."


def _is_notable(finding: Finding) -> bool:
    if finding.kind is ERROR:  # An outage that the run recovered from says nothing of its answer.
        return finding.cause is not finding.step
    return finding.kind.severity is not Severity.WASTE and finding.kind is not INCOMPLETE_TRACE


def _limits(coverage: Coverage) -> tuple[str, ...]:
    return (
        f"Checked: {', '.join(coverage.checked)}.",
        f"Not checked: {'; '.join(coverage.not_checked)}.",
        _OFFER,
    )


def _verdict_from_lead(diagnosis: Diagnosis, lead: Lead, coverage: Coverage) -> Verdict:
    symptom = diagnosis.symptoms[0].text
    if lead.confidence != "low":
        return Verdict(VerdictKind.FAILED, f"Likely cause: {lead.reason}. Then {symptom}.")
    symptom = symptom.replace("the run", "The run", 1) if symptom.startswith("the ") else symptom
    headline = f"{symptom}, and no finding explains that. Read first: {lead.reason}."
    return Verdict(VerdictKind.FAILED, headline, _limits(coverage))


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
        return f"{lead}: {subject}{_sentence(finding.summary)} {consequence}"
    if finding.kind is not ERROR:
        return f"{finding.summary}."
    if finding.cause is not finding.step:
        call = f"{finding.blamed_agent}'s {finding.cause.span.name}"
        return f"Likely cause: the answer of {call}. {consequence}"
    origin = f"The failure began in {finding.blamed_agent}: {finding.summary}."
    return origin if diagnosis.suspects[1:] else f"{origin} No finding points to its inputs."

"""One run, in full."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime

import polars as pl

from hoptrace_analysis import findings, gc_pause
from hoptrace_analysis.findings import schema_drift
from hoptrace_analysis.formatting.humanize import clipped, plural
from hoptrace_analysis.model import Bill, Run
from hoptrace_analysis.reports import Query, totals
from hoptrace_analysis.reports.record import Record
from hoptrace_analysis.reports.run import turn_table as story
from hoptrace_analysis.reports.run.load_run import Case, open_case, run_of_span
from hoptrace_analysis.rootcause.suspects import Blame, blame
from hoptrace_analysis.views import VIEWS

_MAX_EXCERPT = 2000
_MAX_EVIDENCE = 50
_COSTLY = ("duplicate_work", "idle_spend", "bloated_handoff", "queue_wait")
_FINDINGS = {
    **dict.fromkeys(("kind", "agent", "span_id", "cause_span_id", "summary"), pl.String),
    "wasted_usd": pl.Float64,
    "fails_run": pl.Boolean,
    "evidence": pl.List(pl.String),
    "excerpt": pl.String,
}
_SUSPECTS = dict.fromkeys(
    ("agent", "span_id", "reason", "kind", "confidence", "excerpt"), pl.String
)


@dataclass(frozen=True, slots=True)
class Postmortem(Record):
    """A run's own columns, as in `runs`, the verdict on it, and frames about it."""

    run_id: str
    name: str
    started_at: datetime
    duration_s: float
    status: str
    cost_usd: float | None
    unpriced_calls: int
    model_calls: int
    input_tokens: int | None
    output_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    agent_count: int
    spans: int
    errors: int
    service: str | None
    session: str | None
    user: str | None
    tags: dict[str, str]
    repairs: list[str]
    version: str | None
    verdict: str
    symptom: str | None
    wasted_usd: float | None
    suspects: pl.DataFrame
    # The handoffs from the first suspect's fault to the symptom.
    chain: pl.DataFrame
    # Where there is a symptom but no plain fault: what fed it, nearest first.
    read_first: pl.DataFrame
    findings: pl.DataFrame
    story: pl.DataFrame
    agents: pl.DataFrame
    handoffs: pl.DataFrame
    critical_path: pl.DataFrame


@gc_pause.left_alone()
def postmortem(query: Query, run: str | None, from_span: str | None = None) -> Postmortem:
    case = open_case(query, run_of_span(query, from_span) if run is None and from_span else run)
    return explain(query, case, from_span)


@gc_pause.left_alone()
def explain(query: Query, case: Case, from_span: str | None = None) -> Postmortem:
    _add_drift(query, case)
    blamed = blame(case.run, case.step(from_span) if from_span else None, case.feeders)
    first = blamed.suspects[0] if blamed.suspects else None
    symptom = first.symptom if first else next(iter(blamed.symptoms), None)
    is_plain = first is not None and first.finding is not first.symptom.error

    one = case.scope
    path = query(f"{VIEWS['critical_path']} where {one.where} order by offset_ns", one.parameters)
    row = totals.runs(query, one).row(0, named=True)
    return Postmortem(
        **row | {"tags": json.loads(row["tags"])},
        verdict=_verdict(case.run, blamed),
        symptom=symptom.text if symptom else None,
        wasted_usd=_wasted(case.run),
        suspects=_suspects(blamed),
        chain=story.passages(case, first.chain if first else []),
        read_first=story.passages(case, [] if is_plain else blamed.leads),
        findings=_findings(case.run),
        story=story.story(case),
        agents=totals.agents(query, one),
        handoffs=totals.handoffs(query, one),
        critical_path=path.drop("run_id"),
    )


def _add_drift(query: Query, case: Case) -> None:
    """This one finding depends on other runs, so it is made when asked for."""
    senders = sorted(
        {h.sender for h in case.run.handoffs if h.source and h.source.lane is not None}
    )
    if not senders:
        return
    shapes = query(
        """
        select sender, receiver, channel, topic, shape, count(*) from internal.shapes
        where run_id <> $run and sender in (select unnest($senders)) group by all
        """,
        {"run": case.run.id, "senders": senders},
    )
    healthy: dict[schema_drift.Route, Counter[str]] = defaultdict(Counter)
    for sender, receiver, channel, topic, shape, runs in shapes.iter_rows():
        healthy[sender, receiver, channel, topic][shape] = runs
    malformed = {f.step for f in case.run.findings if f.kind == "malformed_payload"}
    case.run.findings += (
        f for f in schema_drift.schema_drift(case.run, healthy) if f.step not in malformed
    )
    findings.rank(case.run)


def _verdict(run: Run, blamed: Blame) -> str:
    if blamed.suspects:
        finding, symptom, *_ = blamed.suspects[0]
        if finding is not symptom.error:
            lead = "Possible cause" if blamed.suspects[0].confidence == "low" else "Likely cause"
            about = f"{finding.blamed} failed with " if finding.kind == "error" else ""
            return f"{lead}: {about}{finding.summary}. Then {symptom.text.rstrip('.')}."
        if finding.kind != "error":
            return f"{finding.summary}."
        if finding.cause is not finding.step:
            call = f"{finding.blamed}'s {finding.cause.span.name}"
            return f"Likely cause: the answer of {call}. Then {symptom.text.rstrip('.')}."
        began = f"The failure began in {finding.blamed}: {finding.summary}."
        return began if blamed.suspects[1:] else f"{began} Nothing that fed it shows a fault."
    if blamed.symptoms:
        return f"{blamed.symptoms[0].text}, but the evidence does not single out an agent."
    notable = [f for f in run.findings if f.kind not in ("error", "incomplete_trace")]
    if run.status == "incomplete":
        return (
            f"Incomplete: {next(f.summary for f in run.findings if f.kind == 'incomplete_trace')}."
        )
    if run.status == "paused":
        return "Paused: it is waiting to be resumed, and nothing has failed."
    if notable and all(finding.kind in _COSTLY for finding in notable):
        return f"Healthy, with {plural(len(notable), 'finding')} on its cost or time."
    if notable:
        return f"It finished without failing, with {plural(len(notable), 'finding')} to look at."
    return (
        "Healthy: it dealt with its errors."
        if run.findings
        else "Healthy: no error, and no finding."
    )


def _wasted(run: Run) -> float | None:
    bill = Bill()
    for call in dict.fromkeys(call for finding in run.findings for call in finding.wastes):
        bill.add(call)
    return _rounded(bill.usd)


def _rounded(usd: float | None) -> float | None:
    return usd and round(usd, 12)


def _findings(run: Run) -> pl.DataFrame:
    rows = [
        {
            "kind": f.kind,
            "agent": f.blamed,
            "span_id": f.step.span.span_id,
            "cause_span_id": f.cause.span.span_id,
            "summary": f.summary,
            "wasted_usd": _rounded(f.wasted_usd),
            "fails_run": f.fails_run,
            "evidence": [
                s.span.span_id
                for s in dict.fromkeys((f.step, f.cause, *f.evidence[:_MAX_EVIDENCE]))
            ],
            "excerpt": f.excerpt and clipped(f.excerpt, _MAX_EXCERPT),
        }
        for f in run.findings
    ]
    return story.frame(rows, _FINDINGS)


def _suspects(blamed: Blame) -> pl.DataFrame:
    rows = [
        {
            "agent": finding.blamed,
            "span_id": finding.cause.span.span_id,
            "reason": f"the failure began here: {finding.summary}"
            if finding is symptom.error
            else finding.summary,
            "kind": finding.kind,
            "confidence": confidence,
            "excerpt": finding.excerpt and clipped(finding.excerpt, _MAX_EXCERPT),
        }
        for finding, symptom, _, confidence in blamed.suspects
    ]
    return story.frame(rows, _SUSPECTS)

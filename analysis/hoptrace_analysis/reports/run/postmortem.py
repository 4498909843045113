"""One run, in full."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime

import polars as pl

from hoptrace_analysis import findings, gc_pause
from hoptrace_analysis.findings import schema_drift
from hoptrace_analysis.findings.payloads import MALFORMED_PAYLOAD
from hoptrace_analysis.findings.schema_drift import SCHEMA_DRIFT
from hoptrace_analysis.formatting.humanize import truncate
from hoptrace_analysis.model import CostSum, Run
from hoptrace_analysis.reports import Query, totals
from hoptrace_analysis.reports.record import INTERNAL, Record
from hoptrace_analysis.reports.run import turn_table as story
from hoptrace_analysis.reports.run.load_run import LoadedRun, load_run, run_of_span
from hoptrace_analysis.rootcause.suspects import Diagnosis, find_suspects
from hoptrace_analysis.rootcause.verdict import VerdictKind, verdict_on
from hoptrace_analysis.views import VIEWS

_MAX_EXCERPT = 2000
_MAX_EVIDENCE = 50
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
    # For hoptrace's own pages and terminal output. It is not part of the public interface.
    verdict_kind: VerdictKind = field(default=VerdictKind.WARNING, repr=False, metadata=INTERNAL)


@gc_pause.gc_paused()
def postmortem(query: Query, run: str | None, from_span: str | None = None) -> Postmortem:
    case = load_run(query, run_of_span(query, from_span) if run is None and from_span else run)
    return build_postmortem(query, case, from_span)


@gc_pause.gc_paused()
def build_postmortem(query: Query, case: LoadedRun, from_span: str | None = None) -> Postmortem:
    _add_drift(query, case)
    blamed = find_suspects(
        case.run, case.step(from_span) if from_span else None, case.upstream_runs
    )
    first = blamed.suspects[0] if blamed.suspects else None
    symptom = first.symptom if first else next(iter(blamed.symptoms), None)
    is_plain = first is not None and first.finding is not first.symptom.error

    verdict = verdict_on(case.run, blamed)
    one = case.scope
    path = query(f"{VIEWS['critical_path']} where {one.where} order by offset_ns", one.parameters)
    row = totals.runs(query, one).row(0, named=True)
    return Postmortem(
        **row | {"tags": json.loads(row["tags"])},
        verdict=verdict.text,
        verdict_kind=verdict.kind,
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


def _add_drift(query: Query, case: LoadedRun) -> None:
    """This one finding depends on other runs, so it is made when asked for."""
    senders = sorted({h.sender for h in case.run.handoffs if h.source and h.source.from_shim})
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
    malformed = {f.step for f in case.run.findings if f.kind is MALFORMED_PAYLOAD}
    case.run.findings += (
        f for f in SCHEMA_DRIFT.detector(case.run, healthy) if f.step not in malformed
    )
    findings.sort_findings(case.run)


def _wasted(run: Run) -> float | None:
    bill = CostSum()
    for call in dict.fromkeys(call for finding in run.findings for call in finding.wasted_calls):
        bill.add(call)
    return _rounded(bill.usd)


def _rounded(usd: float | None) -> float | None:
    return usd and round(usd, 12)


def _findings(run: Run) -> pl.DataFrame:
    rows = [
        {
            "kind": f.kind.name,
            "agent": f.blamed_agent,
            "span_id": f.step.span.span_id,
            "cause_span_id": f.cause.span.span_id,
            "summary": f.summary,
            "wasted_usd": _rounded(f.wasted_usd),
            "fails_run": f.fails_run,
            "evidence": [
                s.span.span_id
                for s in dict.fromkeys((f.step, f.cause, *f.evidence[:_MAX_EVIDENCE]))
            ],
            "excerpt": f.excerpt and truncate(f.excerpt, _MAX_EXCERPT),
        }
        for f in run.findings
    ]
    return story.frame(rows, _FINDINGS)


def _suspects(blamed: Diagnosis) -> pl.DataFrame:
    rows = [
        {
            "agent": finding.blamed_agent,
            "span_id": finding.cause.span.span_id,
            "reason": f"the failure began here: {finding.summary}"
            if finding is symptom.error
            else finding.summary,
            "kind": finding.kind.name,
            "confidence": confidence,
            "excerpt": finding.excerpt and truncate(finding.excerpt, _MAX_EXCERPT),
        }
        for finding, symptom, _, confidence in blamed.suspects
    ]
    return story.frame(rows, _SUSPECTS)

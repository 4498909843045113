"""The post-mortem of one run: its verdict, suspects, findings, turns, costs and critical path."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice

import polars as pl

from hoptrace_analysis import findings, gc_pause
from hoptrace_analysis.facts.views import VIEWS
from hoptrace_analysis.findings import schema_drift
from hoptrace_analysis.findings.payloads import MALFORMED_PAYLOAD
from hoptrace_analysis.findings.schema_drift import SCHEMA_DRIFT
from hoptrace_analysis.formatting.humanize import truncate
from hoptrace_analysis.model import CostSum, Role, Run
from hoptrace_analysis.reports import Query, totals
from hoptrace_analysis.reports.frames import build_frame
from hoptrace_analysis.reports.record import INTERNAL, Record
from hoptrace_analysis.reports.run import cache_misses
from hoptrace_analysis.reports.run.known_names import messages_to_unknown_names
from hoptrace_analysis.reports.run.load_run import LoadedRun, load_run, run_of_span
from hoptrace_analysis.reports.run.turn_history import edge_table, turn_history
from hoptrace_analysis.reports.run.why import transcript_of
from hoptrace_analysis.rootcause import leads
from hoptrace_analysis.rootcause.coverage import coverage_of
from hoptrace_analysis.rootcause.leads import Lead
from hoptrace_analysis.rootcause.suspects import MAX_SUSPECTS, Diagnosis, Suspect, find_suspects
from hoptrace_analysis.rootcause.verdict import Verdict, VerdictKind, verdict_on

_MAX_EXCERPT = 2000
_MAX_EVIDENCE = 50
_NO_VERDICT = Verdict(VerdictKind.WARNING, "")
_FINDING_COLUMNS = {
    **dict.fromkeys(("kind", "agent", "span_id", "cause_span_id", "summary"), pl.String),
    "wasted_usd": pl.Float64,
    "fails_run": pl.Boolean,
    "evidence": pl.List(pl.String),
    "excerpt": pl.String,
}
_SUSPECT_COLUMNS = dict.fromkeys(
    ("agent", "span_id", "reason", "kind", "confidence", "excerpt"), pl.String
)


@dataclass(frozen=True, slots=True)
class Postmortem(Record):
    """One run's post-mortem: its columns from `runs`, the verdict, and tables of details."""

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
    environment: str | None
    calls_without_input: int
    calls_without_output: int
    question: str | None
    verdict: str
    symptom: str | None
    wasted_usd: float | None
    suspects: pl.DataFrame
    # The handoffs that lead from the top suspect's fault to the symptom.
    chain: pl.DataFrame
    # If there is a symptom but no clear cause: the handoffs that led to it, nearest first.
    read_first: pl.DataFrame
    findings: pl.DataFrame
    # A row for each turn, with what it received and produced.
    story: pl.DataFrame
    agents: pl.DataFrame
    handoffs: pl.DataFrame
    critical_path: pl.DataFrame
    # What the detectors looked at, and what they could not see.
    checked: list[str] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    # For hoptrace's own pages and terminal output. It is not part of the public interface.
    verdict_parts: Verdict = field(default=_NO_VERDICT, repr=False, metadata=INTERNAL)


@gc_pause.gc_paused()
def postmortem(query: Query, run: str | None, from_span: str | None = None) -> Postmortem:
    """Load a run and build its post-mortem.

    If `from_span` is given, that step is treated as the symptom.
    """
    loaded = load_run(query, run_of_span(query, from_span) if run is None and from_span else run)
    return build_postmortem(query, loaded, from_span)


@gc_pause.gc_paused()
def build_postmortem(query: Query, loaded: LoadedRun, from_span: str | None = None) -> Postmortem:
    _add_schema_drift_findings(query, loaded)
    loaded.run.findings += messages_to_unknown_names(query, loaded)
    cache_misses.add_misses_between_runs(query, loaded)
    findings.sort_findings(loaded.run)
    cache_misses.add_excerpts(query, loaded.run)
    diagnosis = find_suspects(
        loaded.run, loaded.step(from_span) if from_span else None, loaded.upstream_runs
    )
    quoted, weak = _leads(query, loaded, diagnosis)
    top_suspect = diagnosis.suspects[0] if diagnosis.suspects else None
    if top_suspect and quoted and quoted[0].step is not top_suspect.finding.cause:
        top_suspect = None
    symptom = top_suspect.symptom if top_suspect else next(iter(diagnosis.symptoms), None)
    has_known_cause = (
        top_suspect is not None and top_suspect.finding is not top_suspect.symptom.error
    )

    coverage = coverage_of(loaded.run)
    lead = next(iter(quoted if diagnosis.suspects else quoted + weak), None)
    verdict = verdict_on(loaded.run, diagnosis, lead, coverage)
    run_scope = loaded.scope
    path = query(
        f"{VIEWS['critical_path']} where {run_scope.where} order by offset_ns", run_scope.parameters
    )
    row = totals.runs(query, run_scope, other_traces=not loaded.run.is_listed).row(0, named=True)
    return Postmortem(
        **row | {"tags": json.loads(row["tags"])},
        verdict=verdict.text,
        verdict_parts=verdict,
        checked=coverage.checked,
        not_checked=coverage.not_checked,
        symptom=symptom.text if symptom else None,
        wasted_usd=_wasted_usd(loaded.run),
        suspects=_suspects_table(quoted, diagnosis, weak),
        chain=edge_table(loaded, top_suspect.chain if top_suspect else []),
        read_first=edge_table(loaded, [] if has_known_cause else diagnosis.read_first),
        findings=_findings_table(loaded.run),
        story=turn_history(loaded),
        agents=totals.agents(query, run_scope),
        handoffs=totals.handoffs(query, run_scope),
        critical_path=path.drop("run_id"),
    )


def _leads(query: Query, loaded: LoadedRun, diagnosis: Diagnosis) -> tuple[list[Lead], list[Lead]]:
    """For a low score: the steps to rank before the findings, and those to rank after them."""
    if not diagnosis.symptoms or diagnosis.symptoms[0].step.role is not Role.SCORE:
        return [], []
    run, scored = loaded.run, diagnosis.symptoms[0].turn
    transcript = transcript_of(query, [*loaded.upstream_runs, run])
    # A fault in the flow of work explains a score better than a weak lead does.
    is_explained = any(
        s.confidence != "low" and not s.finding.kind.is_wrong_answer for s in diagnosis.suspects
    )
    quoted = list(leads.quoted_leads(run, transcript))
    weak = () if quoted or is_explained else islice(leads.weak_leads(run, transcript, scored), 20)
    return quoted, list(weak)


def _add_schema_drift_findings(query: Query, loaded: LoadedRun) -> None:
    """Detect schema drift. It depends on other runs, so it is not stored with the facts."""
    senders = sorted(
        {
            handoff.sender
            for handoff in loaded.run.handoffs
            if handoff.source and handoff.source.from_shim
        }
    )
    if not senders:
        return
    shapes = query(
        """
        select sender, receiver, channel, topic, shape, count(*) from internal.shapes
        where run_id <> $run and sender in (select unnest($senders)) group by all
        """,
        {"run": loaded.run.id, "senders": senders},
    )
    usual_shapes: dict[schema_drift.Route, Counter[str]] = defaultdict(Counter)
    for sender, receiver, channel, topic, shape, runs in shapes.iter_rows():
        usual_shapes[sender, receiver, channel, topic][shape] = runs
    malformed = {
        finding.step for finding in loaded.run.findings if finding.kind is MALFORMED_PAYLOAD
    }
    loaded.run.findings += (
        finding
        for finding in SCHEMA_DRIFT.detector(loaded.run, usual_shapes)
        if finding.step not in malformed
    )


def _wasted_usd(run: Run) -> float | None:
    cost = CostSum()
    for call in dict.fromkeys(call for finding in run.findings for call in finding.wasted_calls):
        cost.add(call)
    for finding in run.findings:
        if finding.better_usage:
            cost.known_usd += finding.wasted_usd or 0
            cost.priced += finding.wasted_usd is not None
            cost.unpriced += finding.wasted_usd is None
    return _round_usd(cost.usd)


def _round_usd(usd: float | None) -> float | None:
    return usd and round(usd, 12)


def _findings_table(run: Run) -> pl.DataFrame:
    rows = [
        {
            "kind": finding.kind.name,
            "agent": finding.blamed_agent,
            "span_id": finding.step.span.span_id,
            "cause_span_id": finding.cause.span.span_id,
            "summary": finding.summary,
            "wasted_usd": _round_usd(finding.wasted_usd),
            "fails_run": finding.fails_run,
            "evidence": [
                step.span.span_id
                for step in dict.fromkeys(
                    (finding.step, finding.cause, *finding.evidence[:_MAX_EVIDENCE])
                )
            ],
            "excerpt": finding.excerpt and truncate(finding.excerpt, _MAX_EXCERPT),
        }
        for finding in run.findings
    ]
    return build_frame(rows, _FINDING_COLUMNS)


def _suspects_table(quoted: list[Lead], diagnosis: Diagnosis, weak: list[Lead]) -> pl.DataFrame:
    def lead_row(lead: Lead) -> tuple[str | None, ...]:
        step = lead.step
        return (
            step.turn.agent,
            step.span.span_id,
            lead.reason,
            lead.kind,
            lead.confidence,
            lead.excerpt,
        )

    def finding_row(suspect: Suspect) -> tuple[str | None, ...]:
        finding, symptom, _, confidence = suspect
        reason = ("the failure began here: " if finding is symptom.error else "") + finding.summary
        span_id = finding.cause.span.span_id
        return finding.blamed_agent, span_id, reason, finding.kind.name, confidence, finding.excerpt

    rows: dict[object, dict[str, str | None]] = {}
    for *columns, excerpt in (
        *map(lead_row, quoted),
        *map(finding_row, diagnosis.suspects),
        *map(lead_row, weak),
    ):
        columns.append(excerpt and truncate(excerpt, _MAX_EXCERPT))
        rows.setdefault(tuple(columns[:2]), dict(zip(_SUSPECT_COLUMNS, columns, strict=True)))
    return build_frame(list(rows.values())[:MAX_SUSPECTS], _SUSPECT_COLUMNS)

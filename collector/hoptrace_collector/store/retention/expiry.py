"""Removes prompts, answers and payloads from stored runs, without changing their facts."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from duckdb import DuckDBPyConnection

from hoptrace._protocol.content_keys import is_content
from hoptrace_analysis.attribution import expiry
from hoptrace_analysis.attribution.pipeline import attribute_runs
from hoptrace_analysis.attribution.settings import Settings
from hoptrace_analysis.model import Finding
from hoptrace_analysis.model.expired_format import is_expired
from hoptrace_analysis.model.span import EXPIRED, Span, SpanRef
from hoptrace_collector.store import rows
from hoptrace_collector.store.derive.deriver import Deriver
from hoptrace_collector.store.derive.related_traces import RelatedTraces
from hoptrace_collector.store.derive.trace_index import StoredTrace, TraceIndex, seq_condition

_BATCH_SEQS = 4096
# `set_aside` is the stored name of the incident that marks a quarantined run.
_QUARANTINED_TRACES = """
select trace_id from internal.traces
where run_id in (select run_id from internal.incidents where kind = 'set_aside')
"""


def expire(
    deriver: Deriver, index: TraceIndex, traces: list[StoredTrace], settings: Settings
) -> None:
    """Expire the content of these traces, within the caller's transaction.

    `traces` must include every trace of each of their runs.
    """
    quarantined = {trace_id for (trace_id,) in index.db.execute(_QUARANTINED_TRACES).fetchall()}
    for trace in traces:
        # It has no facts to preserve, and may be too large to read at once.
        if trace.trace_id in quarantined:
            for first in range(trace.first_seq, trace.last_seq + 1, _BATCH_SEQS):
                part = trace._replace(
                    first_seq=first, last_seq=min(first + _BATCH_SEQS - 1, trace.last_seq)
                )
                [table] = index.load_rows([part])
                _update_spans(index.db, [part], list(map(_without_content, rows.to_spans(table))))
    if analysable := [trace for trace in traces if trace.trace_id not in quarantined]:
        trace_ids = {trace.trace_id for trace in analysable}
        related = RelatedTraces(index, trace_ids)
        _update_spans(
            index.db, analysable, list(_expired_spans(related, trace_ids, quarantined, settings))
        )
        # The facts quote content too, so derive them again.
        deriver.rederive(RelatedTraces(index, trace_ids), index.db, settings)


def _expired_spans(
    related: RelatedTraces, trace_ids: set[str], quarantined: set[str], settings: Settings
) -> Iterator[Span]:
    """Yield the traces' spans without content, each with a record of what was derived from it."""
    analysable = [trace for trace in related.traces.values() if trace.trace_id not in quarantined]
    findings: dict[SpanRef, list[Finding]] = defaultdict(list)
    # Findings that are turned off are saved too, since they could not be detected later.
    all_on = settings._replace(findings_off=frozenset())
    for run in attribute_runs(analysable, related.reference_only, all_on):
        for finding in run.findings:
            findings[finding.step.ref].append(finding)
    for step in (step for trace_id in trace_ids for step in related.traces[trace_id].steps):
        stripped = _without_content(step.span)
        if not is_expired(step.span):
            expiry.save_expired_record(step, findings[step.ref], stripped)
        yield stripped


def _update_spans(db: DuckDBPyConnection, traces: list[StoredTrace], spans: list[Span]) -> None:
    with rows.registered(db, "stripped", rows.with_sizes(rows.to_table(spans))):
        db.execute(
            f"""
            update internal.spans s
            set attributes = b.attributes, events = b.events, links = b.links, bytes = b.bytes,
                is_expired = true, prompt = null
            from stripped b
            where s.trace_id = b.trace_id and s.span_id = b.span_id and s.{seq_condition(traces)}
            """
        )


def _without_content(span: Span) -> Span:
    events, links = (
        [part | {"attributes": _non_content_attributes(part["attributes"])} for part in parts]
        for parts in (span.events, span.links)
    )
    return replace(
        span, attributes=_non_content_attributes(span.attributes), events=events, links=links
    )


def _non_content_attributes(attributes: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in attributes.items()
        if key == EXPIRED or not is_content(key, str(value))
    }

"""Takes the prompts, answers and payloads out of stored runs, and leaves their figures."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from duckdb import DuckDBPyConnection

from hoptrace._protocol.content_keys import is_content
from hoptrace_analysis.attribution import expiry
from hoptrace_analysis.attribution.pipeline import attribute_runs
from hoptrace_analysis.model import Finding
from hoptrace_analysis.model.expired_format import is_expired
from hoptrace_analysis.model.span import EXPIRED, Span, SpanRef
from hoptrace_analysis.pricing.custom_prices import CustomPrices
from hoptrace_collector.store import rows
from hoptrace_collector.store.derive.deriver import Deriver
from hoptrace_collector.store.derive.related_traces import RelatedTraces
from hoptrace_collector.store.derive.trace_index import Keys, Stored, stretch

_SEQS_AT_ONCE = 4096
_SET_ASIDE = """
select trace_id from internal.traces
where run_id in (select run_id from internal.incidents where kind = 'set_aside')
"""


def expire(deriver: Deriver, keys: Keys, traces: list[Stored], prices: CustomPrices) -> None:
    """Within the caller's transaction. `traces` are those of whole runs."""
    set_aside = {trace_id for (trace_id,) in keys.db.execute(_SET_ASIDE).fetchall()}
    for trace in traces:
        if trace.trace_id in set_aside:  # It has no figures, and may be too large to read whole.
            for first in range(trace.first_seq, trace.last_seq + 1, _SEQS_AT_ONCE):
                part = trace._replace(
                    first_seq=first, last_seq=min(first + _SEQS_AT_ONCE - 1, trace.last_seq)
                )
                [table] = keys.records([part])
                _rewrite(keys.db, [part], list(map(_without_content, rows.to_spans(table))))
    if sound := [trace for trace in traces if trace.trace_id not in set_aside]:
        trace_ids = {trace.trace_id for trace in sound}
        around = RelatedTraces(keys, trace_ids)
        _rewrite(keys.db, sound, list(_expired(around, trace_ids, set_aside, prices)))
        deriver.redo(RelatedTraces(keys, trace_ids), keys.db, prices)  # Facts quote content too.


def _expired(
    around: RelatedTraces, trace_ids: set[str], set_aside: set[str], prices: CustomPrices
) -> Iterator[Span]:
    sound = [trace for trace in around.traces.values() if trace.trace_id not in set_aside]
    findings: dict[SpanRef, list[Finding]] = defaultdict(list)
    for run in attribute_runs(sound, around.only_for_reference, prices):
        for finding in run.findings:
            findings[finding.step.ref].append(finding)
    for step in (step for trace_id in trace_ids for step in around.traces[trace_id].steps):
        bare = _without_content(step.span)
        if not is_expired(step.span):
            expiry.save_expired_record(step, findings[step.ref], bare)
        yield bare


def _rewrite(db: DuckDBPyConnection, traces: list[Stored], spans: list[Span]) -> None:
    with rows.registered(db, "bare", rows.with_sizes(rows.to_table(spans))):
        db.execute(
            f"""
            update internal.spans s
            set attributes = b.attributes, events = b.events, links = b.links, bytes = b.bytes,
                is_expired = true
            from bare b
            where s.trace_id = b.trace_id and s.span_id = b.span_id and s.{stretch(traces)}
            """
        )


def _without_content(span: Span) -> Span:
    events, links = (
        [part | {"attributes": _kept(part["attributes"])} for part in parts]
        for parts in (span.events, span.links)
    )
    return replace(span, attributes=_kept(span.attributes), events=events, links=links)


def _kept(attributes: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in attributes.items()
        if key == EXPIRED or not is_content(key, str(value))
    }

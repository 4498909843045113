"""Fetches the prompts of abridged spans, for a report that shows them."""

from collections.abc import Iterable

import orjson

from hoptrace._protocol import semconv
from hoptrace._protocol.content_keys import PAYLOAD_KEYS
from hoptrace_analysis.facts.views import WHOLE_ATTRIBUTES
from hoptrace_analysis.model import Step
from hoptrace_analysis.model.attributes import byte_size
from hoptrace_analysis.model.span import ABRIDGED
from hoptrace_analysis.reports import Query

_MAX_BYTES = 4 * 2**20
_SEQS = "select first_seq, last_seq from internal.traces where trace_id = $trace_id"
_ATTRIBUTES = f"""
select span_id, {WHOLE_ATTRIBUTES} from internal.spans
where seq between $first_seq and $last_seq and trace_id = $trace_id and prompt is not null
    and list_contains($ids, span_id)
"""


def restore_prompts(query: Query, steps: Iterable[Step]) -> None:
    """Give these steps their prompts back, in order, for as long as those are not too many."""
    wanted: dict[str, dict[str, Step]] = {}
    total_bytes = 0
    for step in steps:
        attributes = step.span.attributes
        total_bytes += byte_size(attributes, *PAYLOAD_KEYS[semconv.INPUT]) or _MAX_BYTES // 16
        if ABRIDGED in attributes:
            wanted.setdefault(step.span.trace_id, {})[step.span.span_id] = step
        if total_bytes > _MAX_BYTES:
            break
    for trace_id, by_id in wanted.items():
        for seqs in query(_SEQS, {"trace_id": trace_id}).to_dicts():
            parameters = seqs | {"trace_id": trace_id, "ids": list(by_id)}
            for span_id, text in query(_ATTRIBUTES, parameters).iter_rows():
                by_id[span_id].span.attributes = orjson.loads(text)

"""Leaves out what a Codex thread only repeats: inherited history, and usage that it has stated."""

import re
from collections.abc import Iterator

from hoptrace_collector.importers.transcripts import lines
from hoptrace_collector.importers.transcripts.lines import Record, section

# A UUID of version 7 begins with the time at which it was made.
_TIME_IN_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}(?=-7)")
_COPYING_NS = 10**9


def own_records(meta: Record, records: Iterator[Record]) -> Iterator[Record]:
    """The thread's own lines. A `token_count` remains only if it is a call's sole record."""
    has_usage_records = False
    # A fork's running total starts from its parent's, which its first count may only repeat.
    total: Record | None = None if meta.get("forked_from_id") else {}
    has_answered = False
    for record, is_copy in _mark_copies(meta, records):
        payload = section(record, "payload")
        if payload.get("type") == "token_count":
            info = section(payload, "info")
            before, total = total, section(info, "total_token_usage") or total
            is_new = total != before and (before is not None or has_answered)
            is_call = is_new and section(info, "last_token_usage").get("input_tokens")
            if has_usage_records or not is_call:
                continue
        if not is_copy:
            has_usage_records |= record.get("type") == "token_usage_record"
            has_answered |= payload.get("role") == "assistant" or "call_id" in payload
            yield record


def _mark_copies(meta: Record, records: Iterator[Record]) -> Iterator[tuple[Record, bool]]:
    if own_from := meta.get("subagent_history_start_ordinal"):
        yield from ((each, int(each.get("ordinal") or 0) < own_from) for each in records)
        return
    # Older releases copy the history into any fork, with new times, and do not mark its end.
    may_copy = meta.get("forked_from_id") or meta.get("parent_thread_id")
    if not may_copy or meta.get("history_base") or meta.get("history_mode") == "paginated":
        yield from ((each, False) for each in records)
        return
    created = _TIME_IN_ID.match(str(meta.get("id")))
    is_copy, is_dated, previous = bool(meta.get("forked_from_id")), False, 0
    for record in records:
        payload, at = section(record, "payload"), lines.nanoseconds(record.get("timestamp"))
        is_start = payload.get("type") == "task_started"
        if record.get("type") == "session_meta":
            is_copy |= payload.get("id") != meta.get("id")
        elif is_start and created and (begun := _TIME_IN_ID.match(str(payload.get("turn_id")))):
            is_copy, is_dated = begun[0] < created[0], True
        elif not is_dated and previous and at - previous > _COPYING_NS:
            is_copy = False  # With no turn ids, the copy is what was written all at once.
        previous = max(previous, at)
        yield record, is_copy

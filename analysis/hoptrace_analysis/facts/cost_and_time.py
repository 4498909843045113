"""The parts of a run: turns, calls, handoffs and the segments of the critical path."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import lru_cache

import orjson
import pyarrow as pa

from hoptrace._pricing.calculator import Product, is_plain, product_of
from hoptrace_analysis.content.turn_payloads import lacks_payload
from hoptrace_analysis.facts.columns import (
    COST_COLUMNS,
    HANDOFF_BITS,
    TOKEN_COLUMNS,
    UNCOUNTED_COLUMNS,
    totals_of,
)
from hoptrace_analysis.facts.runs import turns_with_rows
from hoptrace_analysis.facts.tables import BOOL, INT, TEXT, USD, Row, table
from hoptrace_analysis.model import Call, Role, Run, Step, Turn, Usage

_NO_USAGE = Usage()


def _count_once(key: Hashable, seen: set[Hashable]) -> int:
    is_new = key not in seen
    seen.add(key)
    return int(is_new)


def _turn_id(turn: Turn | None) -> str | None:
    return turn.start_step.span.span_id if turn and turn.start_step else None


@table(
    "turns",
    turn_id=TEXT,
    agent=TEXT,
    version=TEXT,
    start_ns=INT,
    duration_ns=INT,
    self_ns=INT,
    critical_ns=INT,
    errors=INT,
    error=TEXT,
    **COST_COLUMNS,
    **TOKEN_COLUMNS,
    **UNCOUNTED_COLUMNS,
    # 1 on an agent's first row in the run, else 0. Summing it is much faster than counting distinct
    # runs, which is still needed for the runs in which it is null.
    agent_runs=INT,
)
def _turns(run: Run) -> Iterator[Row]:
    seen: set[Hashable] = set()
    for turn in turns_with_rows(run):
        totals, uncounted = totals_of(turn.calls)
        yield (
            _turn_id(turn),
            turn.agent,
            turn.start_step.agent_version if turn.start_step else None,
            turn.start,
            turn.end - turn.start,
            turn.self_ns,
            turn.critical_ns,
            turn.errors,
            turn.failure.error if turn.failure else None,
            *totals,
            *uncounted,
            _count_once(turn.agent, seen),
        )


_PAYER = pa.struct({"sender": TEXT, "receiver": TEXT, "channel": TEXT, "share": USD})


def _payers(run: Run) -> dict[Call, list[Row]]:
    """For each call, the sender, receiver and channel that it is charged to, with their shares."""
    # Handoffs that share calls hold the same list, so the list's first call identifies it.
    sharing: dict[Call, dict[Row, int]] = defaultdict(dict)
    groups: dict[Call, list[Call]] = {}
    for handoff in run.handoffs:
        for calls in handoff.charged_calls:
            groups[calls[0]] = calls
            rows, row = sharing[calls[0]], handoff.key
            rows[row] = rows.get(row, 0) + 1
    payers: dict[Call, list[Row]] = {}
    for first, rows in sharing.items():
        total = sum(rows.values())
        shares = [(*row, count / total) for row, count in rows.items()]
        for call in groups[first]:
            payers[call] = shares
    return payers


@lru_cache(maxsize=1024)
def _to_json(product: Product) -> str:
    return orjson.dumps(tuple(product)).decode()


@table(
    "calls",
    span_id=TEXT,
    turn_id=TEXT,
    agent=TEXT,
    kind=TEXT,
    name=TEXT,
    start_ns=INT,
    duration_ns=INT,
    cost_usd=USD,
    error=TEXT,
    provider=TEXT,
    priced_as=TEXT,
    reports=INT,
    **TOKEN_COLUMNS,
    reasoning_tokens=INT,
    priced_by=TEXT,
    price_source=TEXT,
    discount=USD,
    reported_cost_usd=USD,
    version=TEXT,
    emitters=pa.list_(TEXT),
    payers=pa.list_(_PAYER),
    input_cost_usd=USD,
    cache_read_cost_usd=USD,
    cache_write_cost_usd=USD,
    cache_write_1h_tokens=INT,
    service_tier=TEXT,
    is_partial=BOOL,
    is_total=BOOL,
    # The rest is for repricing. `product` is what decides the rates, as `Product` in JSON.
    product=TEXT,
    is_plain=BOOL,  # Its cost follows from those rates and its tokens alone.
    charge_group=INT,
    carry_share=USD,
    upstream=INT,
    wasted_by=INT,  # The rank of a finding.
)
def _calls(run: Run) -> Iterator[Row]:
    payers = _payers(run)
    wasted_by = {c: rank for rank, f in enumerate(run.findings, 1) for c in f.counted_calls}
    for call in run.calls:
        step, request = call.step, call.request
        usage = request.billed_usage if request else _NO_USAGE
        yield (
            step.span.span_id,
            _turn_id(step.turn),
            step.turn.agent,
            "model" if request else "tool",
            request.model if request else step.label,
            step.start,
            step.end - step.start,
            call.cost_usd,
            step.error,
            request.provider if request else None,
            call.priced_as,
            call.span_count,
            *usage[:4],
            usage.reasoning,
            call.priced_by,
            call.price_source,
            call.discount,
            request.reported_cost_usd if request else step.cost_usd,
            step.turn.start_step.agent_version if step.turn.start_step else None,
            call.emitters,
            payers.get(call),
            call.input_cost_usd,
            *call.cache_costs_usd,
            usage.cache_write_1h,
            request.service_tier if request else None,
            call.is_partial,
            request is not None and request.is_total,
            _to_json(product_of(request)) if request else None,
            request is None or is_plain(request),
            call.group,
            call.carry_share,
            call.upstream & HANDOFF_BITS,
            wasted_by.get(call),
        )


def _span_id(step: Step | None) -> str | None:
    return step.span.span_id if step else None


@table(
    "handoffs",
    sender=TEXT,
    receiver=TEXT,
    channel=TEXT,
    status=TEXT,
    failed=BOOL,
    from_span_id=TEXT,
    to_span_id=TEXT,
    turn_id=TEXT,
    from_other_run=BOOL,
    sent_ns=INT,
    wait_ns=INT,
    critical_ns=INT,
    payload_bytes=INT,
    lacks_payload=BOOL,
    cost_usd=USD,
    unpriced_calls=INT,
    has_cost=BOOL,
    carry_cost_usd=USD,
    # The total for a sender, receiver and channel in this run, stored on the first such handoff.
    row_downstream_usd=USD,
    row_downstream_unknown=BOOL,
    # The rest is for repricing, and refers to the columns of the calls.
    charges=pa.list_(pa.struct({"charge_group": INT, "share": USD})),
    carry_group=INT,
    carry_share=USD,
    row_bit=INT,
    # Like a turn's `agent_runs`, for a sender and receiver, with the channel and without. They are
    # null if one of the pair's handoffs was not received, since another run may yet take it over.
    channel_runs=INT,
    pair_runs=INT,
)
def _handoffs(run: Run) -> Iterator[Row]:
    remaining = dict(run.downstream_usd)
    open_pairs = {handoff.key[:2] for handoff in run.handoffs if handoff.turn is None}
    seen: set[Hashable] = set()
    for handoff in run.handoffs:
        is_received = handoff.turn is not None
        key = handoff.key
        pair = key[:2]
        is_first = is_received and key in remaining
        downstream = remaining.pop(key, 0.0) if is_received else 0.0
        yield (
            handoff.sender,
            handoff.receiver,
            handoff.channel,
            handoff.status,
            handoff.failed,
            handoff.source_ref[1] if handoff.source_ref else None,
            _span_id(handoff.target),
            _turn_id(handoff.turn),
            handoff.source is None and handoff.source_ref is not None,
            handoff.sent_ns,
            handoff.wait_ns if is_received else None,
            handoff.critical_ns,
            handoff.size,
            lacks_payload(handoff),
            handoff.cost.usd,
            handoff.cost.unpriced,
            handoff.cost.priced > 0,
            handoff.carry_usd,
            downstream,
            downstream is None,
            handoff.charges,
            *handoff.carry,
            run.handoff_bits[key] & HANDOFF_BITS if is_first else 0,
            None if pair in open_pairs else _count_once(key, seen),
            None if pair in open_pairs else _count_once(pair, seen),
        )


@table(
    "segments",
    kind=TEXT,
    agent=TEXT,
    span_id=TEXT,
    name=TEXT,
    sender=TEXT,
    channel=TEXT,
    offset_ns=INT,
    duration_ns=INT,
)
def _segments(run: Run) -> Iterator[Row]:
    for segment in run.critical_path:
        step, handoff = segment.step, segment.handoff
        yield (
            segment.kind,
            segment.turn.agent,
            step.span.span_id,
            "(runtime)" if step.role is Role.RUNTIME else step.span.name,
            handoff.sender if handoff else None,
            handoff.channel if handoff else None,
            segment.start - run.start,
            segment.end - segment.start,
        )

"""The main tables: runs, turns, calls, handoffs and the segments of the critical path."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import lru_cache

import orjson
import pyarrow as pa

from hoptrace._pricing.calculator import Product, is_plain, product_of
from hoptrace_analysis.content.turn_payloads import lacks_payload
from hoptrace_analysis.facts import run_content
from hoptrace_analysis.facts.tables import BOOL, INT, TEXT, USD, Row, table
from hoptrace_analysis.model import Call, CostSum, Role, Run, Step, Turn, Usage
from hoptrace_analysis.model.span import LOG_SCOPE

_MAX_REPAIRS = 20
_NO_USAGE = Usage()
_BITS = 2**63 - 1  # The handoff bits that fit in a column.


def _totals(calls: list[Call]) -> tuple[Row, Row]:
    """Return the columns of cost and tokens, and those of the calls without counts.

    Tokens are sums of the known counts. If there are calls but no count is known, so is the sum.
    """
    cost = CostSum()
    input_tokens: int | None = None
    output_tokens: int | None = None
    model_calls = cache_read = cache_write = no_input = no_output = 0
    is_cache_known = False
    for call in calls:
        cost.add(call)
        if (request := call.request) is None:
            continue
        usage = request.billed_usage
        model_calls += 1
        no_input += request.usage.input is None
        no_output += request.usage.output is None
        is_cache_known |= not request.is_cache_unknown
        if usage.input is not None:
            input_tokens = (input_tokens or 0) + usage.input
        if usage.output is not None:
            output_tokens = (output_tokens or 0) + usage.output
        if usage.is_reported:
            cache_read += usage.cache_read or 0
            cache_write += usage.cache_write or 0
    tokens: Row = input_tokens, output_tokens, None, None
    if not model_calls:
        tokens = 0, 0, 0, 0
    elif is_cache_known and (input_tokens is not None or output_tokens is not None):
        tokens = input_tokens, output_tokens, cache_read, cache_write
    return (cost.usd, model_calls, cost.unpriced, *tokens), (no_input, no_output)


_UNCOUNTED_COLUMNS = {"calls_without_input": INT, "calls_without_output": INT}
_COST_COLUMNS = {"cost_usd": USD, "model_calls": INT, "unpriced_calls": INT}
_TOKEN_COLUMNS = dict.fromkeys(
    ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"), INT
)


def _run_name(run: Run) -> str:
    root = run.traces[0].roots[0]
    named = (step.label for step in run.steps if step.role is Role.OTHER and step.label)
    if label := next(named, None):
        return label
    if run.turns and (
        root.role is not Role.OTHER or (root.span.parent_span_id and not root.has_untraced_parent)
    ):
        return run.turns[0].agent
    return root.span.name


def _repair_notes(run: Run) -> list[str]:
    notes = [
        f"{r.step.span.name} ({r.step.span.span_id}) {r.note}" for r in run.repairs[:_MAX_REPAIRS]
    ]
    if len(run.repairs) > _MAX_REPAIRS:
        notes.append(f"and {len(run.repairs) - _MAX_REPAIRS} more")
    return notes


_RUN_COLUMNS = {
    "name": TEXT,
    "duration_ns": INT,
    "status": TEXT,
    **_COST_COLUMNS,
    **_TOKEN_COLUMNS,
    **dict.fromkeys(("agent_count", "spans", "errors"), INT),
    **dict.fromkeys(("service", "session", "user", "tags"), TEXT),
    "repairs": pa.list_(TEXT),
    "version": TEXT,
    "environment": TEXT,
    **_UNCOUNTED_COLUMNS,
    "depends_on_prices": BOOL,
    "question": TEXT,
    "lacks_content": BOOL,
    # The agents in `turns`, so that a filter needs no join. It is null in a run that has grown.
    "agent_names": TEXT,
}


def run_version(run: Run) -> str | None:
    version = run.steps[0].span.resource.get("service.version")
    return run.tags.get("version") or (version if isinstance(version, str) else None)


def _agent_names(run: Run) -> str:
    """Each name in hex and between spaces, so that searching for one is exact."""
    names = sorted({turn.agent for turn in _turns_with_rows(run)})
    return f" {' '.join(name.encode().hex().upper() for name in names)} "


def _turns_with_rows(run: Run) -> list[Turn]:
    unowned = run.unowned
    has_share = unowned.calls or unowned.critical_ns or unowned.errors
    return [*run.turns, unowned] if has_share else run.turns


def _run_row(run: Run) -> Row:
    service = run.steps[0].span.resource.get("service.name")
    totals, uncounted = _totals(run.calls)
    return (
        _run_name(run),
        run.end - run.start,
        run.status,
        *totals,
        len({turn.agent for turn in run.turns}),
        len([step for step in run.steps if step.span.scope != LOG_SCOPE]),
        run.unowned.errors + sum(turn.errors for turn in run.turns),
        service if isinstance(service, str) else None,
        run.session,
        run.user,
        orjson.dumps(run.tags).decode(),
        _repair_notes(run),
        run_version(run),
        run.environment,
        *uncounted,
        run.depends_on_prices or len(run.handoff_bits) > _BITS.bit_length(),
        run_content.question(run) if run.is_listed else None,
        run_content.lacks_content(run),
        _agent_names(run),
    )


@table("runs", **_RUN_COLUMNS)
def _runs(run: Run) -> Iterator[Row]:
    yield _run_row(run)


@table("other_traces", True, **_RUN_COLUMNS)
def _other_traces(run: Run) -> Iterator[Row]:
    """Traces that are not runs, such as health checks. Scores and loss reports are left out."""
    if not run.is_listed and any(step.role not in (Role.SCORE, Role.SETUP) for step in run.steps):
        yield _run_row(run)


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
    **_COST_COLUMNS,
    **_TOKEN_COLUMNS,
    **_UNCOUNTED_COLUMNS,
    # 1 on an agent's first row in the run, else 0. Summing it is much faster than counting distinct
    # runs, which is still needed for the runs in which it is null.
    agent_runs=INT,
)
def _turns(run: Run) -> Iterator[Row]:
    seen: set[Hashable] = set()
    for turn in _turns_with_rows(run):
        totals, uncounted = _totals(turn.calls)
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
    **_TOKEN_COLUMNS,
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
            call.upstream & _BITS,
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
            run.handoff_bits[key] & _BITS if is_first else 0,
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

"""The tables of facts, and a run's rows in each.

Costs are in US dollars and times in nanoseconds. A cost is the known part, and null if all of its
calls are unpriced. Every row has its run's id and start, by which it is filtered and replaced.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import orjson
import pyarrow as pa

from hoptrace_analysis.blame import low_scores
from hoptrace_analysis.dialects import content
from hoptrace_analysis.findings import drift
from hoptrace_analysis.grouping import join_keys, needs
from hoptrace_analysis.model import Bill, Call, Message, Role, Run, Step, Trace, Turn
from hoptrace_analysis.spans import LOG_SCOPE

_TEXT, _INT, _USD, _BOOL = pa.string(), pa.int64(), pa.float64(), pa.bool_()
_NOT_A_RUN = (Role.SETUP, Role.SCORE, Role.STATE_READ, Role.STATE_WRITE)
_MAX_REPAIRS = 20
_PREVIEW = 300
Row = tuple[Any, ...]


@dataclass(frozen=True, slots=True)
class Table:
    name: str
    schema: pa.Schema
    rows: Callable[[Run], Iterable[Row]]
    # Whether it has rows even for traces that are not listed as runs.
    covers_all: bool


TABLES: list[Table] = []


def _table(
    name: str, covers_all: bool = False, /, **columns: pa.DataType
) -> Callable[[Callable[[Run], Iterable[Row]]], None]:
    schema = pa.schema({"run_id": _TEXT, "run_start_ns": _INT} | columns)
    return lambda rows: TABLES.append(Table(name, schema, rows, covers_all))


def tabulate(runs: list[Run]) -> dict[str, pa.Table]:
    listed = [run for run in runs if is_listed(run)]
    tables = {}
    for table in TABLES:
        ids: list[str] = []
        starts: list[int] = []
        rows: list[Row] = []
        for run in runs if table.covers_all else listed:
            own = list(table.rows(run))
            rows += own
            ids += [run.id] * len(own)
            starts += [run.start] * len(own)
        columns = [ids, starts, *zip(*rows, strict=True)]
        tables[table.name] = (
            pa.table(columns, schema=table.schema) if rows else table.schema.empty_table()
        )
    return tables


def is_listed(run: Run) -> bool:
    """A trace that only sets things up, or only holds a score, is not a run."""
    tops = (step for trace in run.traces for step in trace.tops)
    return bool(run.turns or run.calls) or any(step.role not in _NOT_A_RUN for step in tops)


def _bill(calls: list[Call]) -> Row:
    bill = Bill()
    model_calls = 0
    for call in calls:
        bill.add(call)
        model_calls += call.request is not None
    return bill.usd, model_calls, bill.unpriced


def _tokens(calls: list[Call]) -> Row:
    """Sums of what is known. With calls but no count known, the sum is unknown too."""
    usages = [call.request.usage for call in calls if call.request is not None]
    known = [usage for usage in usages if usage.is_reported]
    if usages and not known:
        return None, None, None, None
    given = made = read = written = 0
    for usage in known:
        given += usage.input or 0
        made += usage.output or 0
        read += usage.cache_read or 0
        written += usage.cache_write or 0
    is_made_known = not usages or any(usage.output is not None for usage in known)
    is_given_known = not usages or any(usage.input is not None for usage in known)
    is_cache_known = not usages or not all(c.request.is_cache_unknown for c in calls if c.request)
    cached = (read, written) if is_cache_known else (None, None)
    return given if is_given_known else None, made if is_made_known else None, *cached


_BILL = {"cost_usd": _USD, "model_calls": _INT, "unpriced_calls": _INT}
_TOKENS = dict.fromkeys(
    ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"), _INT
)


def _name(run: Run) -> str:
    root = run.traces[0].tops[0]
    named = (step.label for step in run.steps if step.role is Role.OTHER and step.label)
    if label := next(named, None):
        return label
    if run.turns and (root.role is not Role.OTHER or root.span.parent_span_id):
        return run.turns[0].agent
    return root.span.name


def _repairs(run: Run) -> list[str]:
    notes = [
        f"{r.step.span.name} ({r.step.span.span_id}) {r.note}" for r in run.repairs[:_MAX_REPAIRS]
    ]
    if len(run.repairs) > _MAX_REPAIRS:
        notes.append(f"and {len(run.repairs) - _MAX_REPAIRS} more")
    return notes


@_table(
    "runs",
    name=_TEXT,
    duration_ns=_INT,
    status=_TEXT,
    **_BILL,
    **_TOKENS,
    agent_count=_INT,
    spans=_INT,
    errors=_INT,
    service=_TEXT,
    session=_TEXT,
    user=_TEXT,
    tags=_TEXT,
    repairs=pa.list_(_TEXT),
)
def _runs(run: Run) -> Iterator[Row]:
    tags: dict[str, str] = {}
    session = user = None
    for step in run.steps:
        session, user = session or step.session, user or step.user
        if step.tags:
            tags = step.tags | tags
    service = run.steps[0].span.resource.get("service.name")
    yield (
        _name(run),
        run.end - run.start,
        run.status,
        *_bill(run.calls),
        *_tokens(run.calls),
        len({turn.agent for turn in run.turns}),
        sum(step.span.scope != LOG_SCOPE for step in run.steps),
        run.nobody.errors + sum(turn.errors for turn in run.turns),
        service if isinstance(service, str) else None,
        session,
        user,
        orjson.dumps(tags).decode(),
        _repairs(run),
    )


def _turn_id(turn: Turn | None) -> str | None:
    return turn.head.span.span_id if turn and turn.head else None


@_table(
    "turns",
    turn_id=_TEXT,
    agent=_TEXT,
    version=_TEXT,
    start_ns=_INT,
    duration_ns=_INT,
    self_ns=_INT,
    critical_ns=_INT,
    errors=_INT,
    error=_TEXT,
    **_BILL,
    **_TOKENS,
)
def _turns(run: Run) -> Iterator[Row]:
    nobody = run.nobody
    has_share = nobody.calls or nobody.critical_ns or nobody.errors
    for turn in (*run.turns, nobody) if has_share else run.turns:
        yield (
            _turn_id(turn),
            turn.agent,
            turn.head.agent_version if turn.head else None,
            turn.start,
            turn.end - turn.start,
            turn.self_ns,
            turn.critical_ns,
            turn.errors,
            turn.failure.error if turn.failure else None,
            *_bill(turn.calls),
            *_tokens(turn.calls),
        )


_PAYER = pa.struct({"sender": _TEXT, "receiver": _TEXT, "channel": _TEXT, "share": _USD})


def _payers(run: Run) -> dict[Call, list[Row]]:
    """For each call, the rows of handoffs that it is charged to, with their shares."""
    # Handoffs that share calls hold the same list of them, so its first call stands for it.
    sharing: dict[Call, Counter[Row]] = defaultdict(Counter)
    stretches: dict[Call, list[Call]] = {}
    for handoff in run.handoffs:
        for calls in handoff.paid_for:
            stretches[calls[0]] = calls
            sharing[calls[0]][handoff.sender, handoff.receiver, handoff.channel.value] += 1
    payers: dict[Call, list[Row]] = {}
    for first, rows in sharing.items():
        whole = rows.total()
        shares = [(*row, count / whole) for row, count in rows.items()]
        payers.update(dict.fromkeys(stretches[first], shares))
    return payers


@_table(
    "calls",
    span_id=_TEXT,
    turn_id=_TEXT,
    agent=_TEXT,
    kind=_TEXT,
    name=_TEXT,
    start_ns=_INT,
    duration_ns=_INT,
    cost_usd=_USD,
    error=_TEXT,
    provider=_TEXT,
    priced_as=_TEXT,
    reports=_INT,
    **_TOKENS,
    reasoning_tokens=_INT,
    priced_by=_TEXT,
    price_source=_TEXT,
    discount=_USD,
    reported_cost_usd=_USD,
    version=_TEXT,
    emitters=pa.list_(_TEXT),
    payers=pa.list_(_PAYER),
    input_cost_usd=_USD,
)
def _calls(run: Run) -> Iterator[Row]:
    payers = _payers(run)
    for call in run.calls:
        step, request = call.step, call.request
        yield (
            step.span.span_id,
            _turn_id(step.turn),
            step.turn.agent,
            "model" if request else "tool",
            (request.answered_model or request.asked_model) if request else step.label,
            step.start,
            step.end - step.start,
            call.cost_usd,
            step.error,
            request.provider if request else None,
            call.priced_as,
            call.reports,
            *((*request.usage[:4], request.usage.reasoning) if request else (None,) * 5),
            call.priced_by,
            call.price_source,
            call.discount,
            request.reported_cost_usd if request else step.cost_usd,
            step.turn.head.agent_version if step.turn.head else None,
            call.emitters,
            payers.get(call),
            call.input_cost_usd,
        )


def _span_id(step: Step | None) -> str | None:
    return step.span.span_id if step else None


@_table(
    "handoffs",
    sender=_TEXT,
    receiver=_TEXT,
    channel=_TEXT,
    status=_TEXT,
    failed=_BOOL,
    from_span_id=_TEXT,
    to_span_id=_TEXT,
    turn_id=_TEXT,
    from_other_run=_BOOL,
    sent_ns=_INT,
    wait_ns=_INT,
    critical_ns=_INT,
    payload_bytes=_INT,
    cost_usd=_USD,
    unpriced_calls=_INT,
    has_cost=_BOOL,
    carry_cost_usd=_USD,
    # On one handoff for each sender, receiver and channel: that of all of them in this run.
    row_downstream_usd=_USD,
    row_downstream_unknown=_BOOL,
)
def _handoffs(run: Run) -> Iterator[Row]:
    unplaced = dict(run.downstream)
    for handoff in run.handoffs:
        is_received = handoff.turn is not None
        downstream = unplaced.pop(handoff.row, 0.0) if is_received else 0.0
        yield (
            handoff.sender,
            handoff.receiver,
            handoff.channel.value,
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
            handoff.bill.usd,
            handoff.bill.unpriced,
            handoff.bill.priced > 0,
            handoff.carry_usd,
            downstream,
            downstream is None,
        )


@_table(
    "segments",
    kind=_TEXT,
    agent=_TEXT,
    span_id=_TEXT,
    name=_TEXT,
    sender=_TEXT,
    channel=_TEXT,
    offset_ns=_INT,
    duration_ns=_INT,
)
def _segments(run: Run) -> Iterator[Row]:
    for kind, turn, step, start, end, handoff in run.path:
        yield (
            kind,
            turn.agent,
            step.span.span_id,
            "(runtime)" if step.role is Role.RUNTIME else step.span.name,
            handoff.sender if handoff else None,
            handoff.channel.value if handoff else None,
            start - run.start,
            end - start,
        )


@_table(
    "findings",
    rank=_INT,
    kind=_TEXT,
    agent=_TEXT,
    span_id=_TEXT,
    cause_span_id=_TEXT,
    summary=_TEXT,
    wasted_usd=_USD,
    fails_run=_BOOL,
)
def _findings(run: Run) -> Iterator[Row]:
    for rank, f in enumerate(run.findings, 1):
        ids = f.step.span.span_id, f.cause.span.span_id
        yield rank, f.kind, f.blamed, *ids, f.summary, f.wasted_usd, f.fails_run


@_table("shapes", sender=_TEXT, receiver=_TEXT, channel=_TEXT, topic=_TEXT, shape=_TEXT)
def _shapes(run: Run) -> Iterator[Row]:
    """What each handoff carries in a healthy run: what drift is measured against."""
    is_unwell = run.status != "ok" or any(f.kind == "malformed_payload" for f in run.findings)
    if not is_unwell and not low_scores(run):
        shapes = ((handoff, drift.shape(handoff)) for handoff in run.handoffs if handoff.source)
        yield from dict.fromkeys(
            (*drift.route(handoff), shape) for handoff, shape in shapes if shape
        )


@_table(
    "messages",
    span_id=_TEXT,
    sender=_TEXT,
    addressee=_TEXT,
    topic=_TEXT,
    sent_ns=_INT,
    status=_TEXT,
    payload_bytes=_INT,
    message_id=_TEXT,
    **dict.fromkeys(Message._fields, _TEXT),
    preview=_TEXT,
)
def _messages(run: Run) -> Iterator[Row]:
    """Its status is as far as this run knows."""
    statuses = {handoff.source_ref: handoff.status or "read" for handoff in run.handoffs}
    for step in run.steps:
        if step.role is Role.SEND:
            payload = content.given(step).text if step.lane is not None else None
            yield (
                step.span.span_id,
                step.turn.agent,
                step.addressee,
                step.label,
                step.end,
                statuses.get(step.ref, "pending"),
                step.input_size,
                step.message_id,
                *(step.message or Message()),
                payload and payload[:_PREVIEW],
            )


@_table(
    "scores",
    True,
    span_id=_TEXT,
    name=_TEXT,
    value=_USD,
    agent=_TEXT,
    scored_ns=_INT,
    response_id=_TEXT,
)
def _scores(run: Run) -> Iterator[Row]:
    for step in run.steps:
        if step.role is Role.SCORE and step.label is not None:
            # An evaluation is of the span that it is attached to.
            judged = step.turn.agent if step.lane is None and step.turn.head else None
            agent = step.addressee or judged
            yield step.span.span_id, step.label, step.value, agent, step.start, step.message_id


@_table("repairs", kind=_TEXT, span_id=_TEXT, name=_TEXT)
def _every_repair(run: Run) -> Iterator[Row]:
    for repair in run.repairs:
        yield repair.kind, repair.step.span.span_id, repair.step.span.name


@_table("losses", True, spans=_INT, cause=_TEXT)
def _losses(run: Run) -> Iterator[Row]:
    first = run.steps[0]
    if first.role is Role.SETUP and first.value:
        yield int(first.value), first.label


# The next three are the keys by which a store finds the runs that a new span may change.


@_table("traces", True, trace_id=_TEXT)
def _traces(run: Run) -> Iterator[Row]:
    return ((trace.trace_id,) for trace in run.traces)


@_table("links", True, trace_id=_TEXT, linked_id=_TEXT, joins=_BOOL)
def _links(run: Run) -> Iterator[Row]:
    for trace in run.traces:
        keys = join_keys(trace)
        for linked_id in sorted(needs(trace) | keys):
            yield trace.trace_id, linked_id, linked_id in keys


CALL_KEYS = pa.schema(
    {
        "trace_id": _TEXT,
        "is_lone": _BOOL,
        "emitter": _TEXT,
        "response_id": _TEXT,
        "input_tokens": _INT,
        "output_tokens": _INT,
        "start_ns": _INT,
        "end_ns": _INT,
    }
)


def call_keys(traces: Iterable[Trace]) -> Iterator[Row]:
    for trace in traces:
        for step in trace.steps:
            if request := step.request:
                identity = request.emitter, request.response_id, *request.usage[:2]
                yield trace.trace_id, trace.is_lone_call, *identity, step.start, step.end


@_table("call_keys", True, **dict(zip(CALL_KEYS.names, CALL_KEYS.types, strict=True)))
def _call_keys(run: Run) -> Iterator[Row]:
    return call_keys(run.traces)

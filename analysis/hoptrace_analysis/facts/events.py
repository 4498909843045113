"""The tables of what happened in a run: findings, messages, scores, caveats and lost spans."""

from collections.abc import Iterator

from hoptrace_analysis.content import payloads
from hoptrace_analysis.dialects import shim
from hoptrace_analysis.facts.runs import run_version
from hoptrace_analysis.facts.tables import BOOL, INT, TEXT, USD, Row, table
from hoptrace_analysis.findings import schema_drift
from hoptrace_analysis.findings.payloads import MALFORMED_PAYLOAD
from hoptrace_analysis.findings.scores import current_scores, low_scores
from hoptrace_analysis.model import MessageInfo, Role, Run
from hoptrace_analysis.rootcause.problems import problem_id, problems_of

_PREVIEW_CHARS = 300
_NO_FIELDS = MessageInfo()


@table(
    "findings",
    rank=INT,
    kind=TEXT,
    agent=TEXT,
    span_id=TEXT,
    cause_span_id=TEXT,
    summary=TEXT,
    wasted_usd=USD,
    fails_run=BOOL,
    **dict.fromkeys(("problem_id", "problem_kind", "problem_agent", "signature"), TEXT),
    problem_version=TEXT,  # The run's version, or else that of the problem's agent.
    open_at_ns=INT,  # If more spans may come, when the last one ended.
)
def _findings(run: Run) -> Iterator[Row]:
    if not run.findings:
        return
    version = run_version(run)
    versions = {t.agent: t.start_step.agent_version for t in run.turns if t.start_step}
    open_at_ns = run.end if any(repair.means_incomplete for repair in run.repairs) else None
    for rank, (f, problem) in enumerate(zip(run.findings, problems_of(run), strict=True), 1):
        ids = f.step.span.span_id, f.cause.span.span_id
        yield (
            *(rank, f.kind.name, f.blamed_agent, *ids, f.summary, f.wasted_usd, f.fails_run),
            *(problem_id(problem), *problem, version or versions.get(problem.agent), open_at_ns),
        )


@table("failed_calls", span_id=TEXT, agent=TEXT, model=TEXT, start_ns=INT)
def _failed_calls(run: Run) -> Iterator[Row]:
    """The model calls that failed. Most are not billed, and so are not in `calls`."""
    for step in run.steps:
        if step.role is Role.MODEL and step.error is not None:
            model = step.request.model if step.request else None
            yield step.span.span_id, step.turn.agent, model, step.start


@table("shapes", sender=TEXT, receiver=TEXT, channel=TEXT, topic=TEXT, shape=TEXT)
def _shapes(run: Run) -> Iterator[Row]:
    """The shape of each handoff's payload in a healthy run. Schema drift is measured against it."""
    if run.status != "ok" or any(f.kind is MALFORMED_PAYLOAD for f in run.findings):
        return
    shaped = [(h, shape) for h in run.handoffs if h.source and (shape := schema_drift.shape(h))]
    if shaped and not low_scores(run):
        yield from dict.fromkeys((*schema_drift.route(handoff), shape) for handoff, shape in shaped)


@table(
    "messages",
    span_id=TEXT,
    sender=TEXT,
    addressee=TEXT,
    topic=TEXT,
    sent_ns=INT,
    status=TEXT,
    payload_bytes=INT,
    message_id=TEXT,
    **dict.fromkeys(MessageInfo._fields, TEXT),
    preview=TEXT,
    in_finished_run=BOOL,
)
def _messages(run: Run) -> Iterator[Row]:
    """A message's status here is only what this run shows. The view adds other runs' receipts."""
    statuses = {handoff.source_ref: handoff.status or "read" for handoff in run.handoffs}
    # A bus that calls its subscribers delivers a message before the send ends.
    first_receipts = {h.source_ref: h.received_ns for h in reversed(run.handoffs)}
    is_finished = run.is_explicit and run.status != "incomplete"
    for step in run.steps:
        if step.role is Role.SEND:
            payload = payloads.input_of(step).text if step.from_shim else None
            yield (
                step.span.span_id,
                step.turn.agent,
                step.recipient,
                step.label,
                max(min(step.end, first_receipts.get(step.ref, step.end)), step.start),
                statuses.get(step.ref, "pending"),
                step.input_size,
                step.message_id,
                *(step.message or _NO_FIELDS),
                payload and payload[:_PREVIEW_CHARS],
                is_finished,
            )


@table(
    "scores",
    True,
    span_id=TEXT,
    name=TEXT,
    value=USD,
    agent=TEXT,
    scored_ns=INT,
    response_id=TEXT,
    step_id=TEXT,
    comment=TEXT,
)
def _scores(run: Run) -> Iterator[Row]:
    for score in current_scores(run):
        step, agent, scored_step, _ = score
        yield (
            step.span.span_id,
            step.label,
            step.value,
            agent,
            step.start,
            # The response id is needed only to find the run.
            None if scored_step else step.message_id,
            scored_step.span.span_id if scored_step else None,
            score.comment,
        )


@table("repairs", kind=TEXT, span_id=TEXT, name=TEXT)
def _repairs(run: Run) -> Iterator[Row]:
    for repair in run.repairs:
        yield repair.kind, repair.step.span.span_id, repair.step.span.name


@table("caveats", kind=TEXT, span_id=TEXT, detail=TEXT)
def _caveats(run: Run) -> Iterator[Row]:
    for caveat in run.caveats:
        yield caveat.kind, caveat.step.span.span_id, caveat.detail


@table("samplers", sampler=TEXT)
def _samplers(run: Run) -> Iterator[Row]:
    processes = {id(step.span.resource): step for step in run.steps}  # Its spans share one object.
    if sampler := next(filter(None, map(shim.sampler_of, processes.values())), None):
        yield (sampler,)


@table("shared_names", agent=TEXT, span_id=TEXT, has_instances=BOOL)
def _shared_names(run: Run) -> Iterator[Row]:
    """Agents that hand work to themselves, which may be several agents under one name."""
    is_only_name = len({turn.agent for turn in run.turns}) == 1
    found: dict[str, tuple[bool, str]] = {}
    for index, turn in enumerate(run.turns):
        partners = [h.source.turn for h in turn.inbound if h.source and h.source.turn is not turn]
        partners += [turn.caller] if turn.caller else []
        neighbours = run.turns[index - 1 : index] if is_only_name else []
        for other in (*partners, *neighbours):
            step, other_step = turn.start_step, other.start_step
            # A transcript names its agents itself.
            if other.agent == turn.agent and step and other_step and step.source is None:
                differ = step.instance != other_step.instance
                if differ or (other in partners and step.instance is None):
                    row = differ, step.span.span_id
                    found[turn.agent] = max(row, found.get(turn.agent, row))
    return ((agent, span_id, differ) for agent, (differ, span_id) in found.items())


@table("losses", True, spans=INT, cause=TEXT)
def _losses(run: Run) -> Iterator[Row]:
    first = run.steps[0]
    if first.role is Role.SETUP and first.value:
        yield int(first.value), first.label

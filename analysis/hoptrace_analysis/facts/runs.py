"""The tables of runs, and of the traces that are not runs."""

from collections.abc import Iterator

import orjson
import pyarrow as pa

from hoptrace_analysis.facts import run_content
from hoptrace_analysis.facts.columns import (
    COST_COLUMNS,
    HANDOFF_BITS,
    TOKEN_COLUMNS,
    UNCOUNTED_COLUMNS,
    totals_of,
)
from hoptrace_analysis.facts.tables import BOOL, INT, TEXT, Row, table
from hoptrace_analysis.model import Role, Run, Turn
from hoptrace_analysis.model.span import LOG_SCOPE

_MAX_REPAIRS = 20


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
    **COST_COLUMNS,
    **TOKEN_COLUMNS,
    **dict.fromkeys(("agent_count", "spans", "errors"), INT),
    **dict.fromkeys(("service", "session", "user", "tags"), TEXT),
    "repairs": pa.list_(TEXT),
    "version": TEXT,
    "environment": TEXT,
    **UNCOUNTED_COLUMNS,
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
    names = sorted({turn.agent for turn in turns_with_rows(run)})
    return f" {' '.join(name.encode().hex().upper() for name in names)} "


def turns_with_rows(run: Run) -> list[Turn]:
    unowned = run.unowned
    has_share = unowned.calls or unowned.critical_ns or unowned.errors
    return [*run.turns, unowned] if has_share else run.turns


def _run_row(run: Run) -> Row:
    service = run.steps[0].span.resource.get("service.name")
    totals, uncounted = totals_of(run.calls)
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
        run.depends_on_prices or len(run.handoff_bits) > HANDOFF_BITS.bit_length(),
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

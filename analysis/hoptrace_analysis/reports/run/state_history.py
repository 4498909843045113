"""The history of each key in a run's shared state: its versions, writers, readers and diffs."""

import difflib
import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import polars as pl

from hoptrace_analysis.content import payloads
from hoptrace_analysis.dialects import langgraph
from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.findings.state import LOST_UPDATE
from hoptrace_analysis.model import Role, Run, StateAccess, Step
from hoptrace_analysis.model.attributes import parse_json
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.frames import build_frame
from hoptrace_analysis.reports.run.load_run import LoadedRun, load_run

_MAX_LINES = 2000
_COLUMNS = {
    "state": pl.String,
    "key": pl.String,
    "version": pl.Int64,
    "at_s": pl.Float64,
    "writer": pl.String,
    "span_id": pl.String,
    "operation": pl.String,
    "rejected": pl.Boolean,
    "based_on": pl.String,
    "overwrote_unread": pl.Boolean,
    "readers": pl.List(pl.String),
    "value": pl.String,
    "diff": pl.String,
}


def state_history(query: Query, run: str | None, key: str | None) -> pl.DataFrame:
    return build_state_history(query, load_run(query, run), key)


def build_state_history(query: Query, loaded: LoadedRun, key: str | None = None) -> pl.DataFrame:
    """Return a row for each write, ordered by state, key and time.

    `key` filters the rows, and may be a key, a state's name, or `state[key]`.
    """
    writes = sorted(
        _find_writes(loaded),
        key=lambda write: (write[1].store or "", write[1].key or "", write[0].end),
    )
    if key is not None:
        keys = sorted({access.key or "" for _, access, _ in writes})
        writes = [
            write
            for write in writes
            if key in (write[1].key, f"{write[1].store}[{write[1].key}]", write[1].store)
        ]
        if not writes:
            hint = f"its keys are {', '.join(keys[:20])}" if keys else "it has no traced state"
            raise HoptraceError(f"run {loaded.run.id[:8]} wrote no key {key!r}; {hint}")
    readers = _find_readers(query, loaded.run, [step for step, _, _ in writes])
    lost_updates = {f.step for f in loaded.run.findings if f.kind is LOST_UPDATE}
    versions: Counter[object] = Counter()
    latest_values: dict[object, str | None] = {}
    rows = []
    for step, access, value in writes:
        state_key = access.store, access.key
        versions[state_key] += not access.is_rejected
        is_append = access.operation == "append"
        rows.append(
            {
                "state": access.store,
                "key": access.key,
                "version": None if access.is_rejected else versions[state_key],
                "at_s": loaded.offset_s(step.end),
                "writer": step.turn.agent,
                "span_id": step.span.span_id,
                "operation": access.operation,
                "rejected": access.is_rejected,
                "based_on": access.based_on or None,
                "overwrote_unread": step in lost_updates,
                "readers": list(readers[step.span.span_id]) if step.state_access else [],
                "value": value,
                "diff": _diff_values(None if is_append else latest_values.get(state_key), value),
            }
        )
        if not access.is_rejected:
            latest_values[state_key] = (
                _value_after_append(latest_values.get(state_key), value) if is_append else value
            )
    return build_frame(rows, _COLUMNS)


def _find_writes(loaded: LoadedRun) -> Iterator[tuple[Step, StateAccess, str | None]]:
    """Yield the run's writes, and the writes of other runs that it read."""
    reads = (step for step in loaded.run.steps if step.role is Role.STATE_READ)
    linked_steps = (loaded.steps_by_ref.get(link.ref) for read in reads for link in read.links)
    for step in dict.fromkeys((*loaded.run.steps, *filter(None, linked_steps))):
        if step.role is Role.STATE_WRITE and step.state_access is not None:
            yield step, step.state_access, payloads.input_of(step).text
        for key, value in langgraph.state_update(step).items():
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield step, StateAccess("update", "state", key), text


def _find_readers(query: Query, run: Run, writes: list[Step]) -> dict[str, dict[str, None]]:
    """Map each write's span id to the agents that read it. The inner dict is an ordered set."""
    readers: dict[str, dict[str, None]] = defaultdict(dict)
    for step in run.steps:
        for link in step.links if step.role is Role.STATE_READ else ():
            readers[link.ref[1]][step.turn.agent] = None
    other_run_reads = query(
        "select from_span_id, receiver from internal.handoffs where from_other_run "
        "and from_span_id in (select unnest($ids::varchar[])) order by sent_ns",
        {"ids": [step.span.span_id for step in writes]},
    )
    for span_id, reader in other_run_reads.iter_rows():
        readers[span_id][reader] = None
    return readers


def _value_after_append(before: str | None, added: str | None) -> str | None:
    old, new = parse_json(before or "[]"), parse_json(added)
    if not isinstance(old, list):
        return None
    return json.dumps(old + (new if isinstance(new, list) else [added]), ensure_ascii=False)


def _diff_values(before: str | None, after: str | None) -> str | None:
    if before is None and after is None:
        return None
    changes = list(difflib.unified_diff(_to_lines(before), _to_lines(after), lineterm="", n=0))[2:]
    return "\n".join(line for line in changes if not line.startswith("@@"))


def _to_lines(text: str | None) -> list[str]:
    """Put each field or item on its own line, so that a diff shows only what changed."""
    value: Any = parse_json(text)
    if isinstance(value, dict):
        lines = [f"{name}: {json.dumps(item, ensure_ascii=False)}" for name, item in value.items()]
    elif isinstance(value, list):
        lines = [json.dumps(item, ensure_ascii=False) for item in value]
    else:
        lines = (text or "").splitlines()
    return lines[:_MAX_LINES]

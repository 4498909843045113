"""The history of each key in a run's shared state: its versions, writers, readers and diffs."""

import difflib
import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import polars as pl

from hoptrace_analysis.content import chat, decoding, layout, payloads
from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.findings.state import LOST_UPDATE
from hoptrace_analysis.model import Role, Run, StateAccess, Step
from hoptrace_analysis.model.attributes import parse_json
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.frames import build_frame
from hoptrace_analysis.reports.run.graph_state import UNKNOWN, Update, find_updates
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
    "applied": pl.Boolean,  # False if `diff` is only a node's update, whose effect is unknown.
}


def state_history(query: Query, run: str | None, key: str | None) -> pl.DataFrame:
    return build_state_history(query, load_run(query, run), key)


class _Write(NamedTuple):
    step: Step
    access: StateAccess
    value: str | None
    update: Update | None = None  # Only a graph's node has one.


def build_state_history(query: Query, loaded: LoadedRun, key: str | None = None) -> pl.DataFrame:
    """Return a row for each write, ordered by state, key and time.

    `key` filters the rows, and may be a key, a state's name, or `state[key]`.
    """
    writes = sorted(
        _find_writes(loaded),
        key=lambda write: (write.access.store or "", write.access.key or "", write.step.end),
    )
    writes = writes if key is None else _with_key(writes, key, loaded.run)
    readers = _find_readers(query, loaded.run, [write.step for write in writes])
    lost_updates = {f.step for f in loaded.run.findings if f.kind is LOST_UPDATE}
    versions: Counter[object] = Counter()
    latest_values: dict[object, str | None] = {}
    rows = []
    for step, access, value, update in writes:
        state_key = access.store, access.key
        versions[state_key] += not access.is_rejected
        is_append, latest = access.operation == "append", latest_values.get(state_key)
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
                "diff": _diff_update(update)
                if update
                else _diff_values(None if is_append else latest, value),
                "applied": update is None or update.after is not UNKNOWN,
            }
        )
        if not access.is_rejected:
            latest_values[state_key] = _value_after_append(latest, value) if is_append else value
    return build_frame(rows, _COLUMNS)


def _with_key(writes: list[_Write], key: str, run: Run) -> list[_Write]:
    found = [
        write
        for write in writes
        if key
        in (write.access.key, f"{write.access.store}[{write.access.key}]", write.access.store)
    ]
    if not found:
        keys = sorted({write.access.key or "" for write in writes})
        hint = f"its keys are {', '.join(keys[:20])}" if keys else "it has no traced state"
        raise HoptraceError(f"run {run.id[:8]} wrote no key {key!r}; {hint}")
    return found


def _find_writes(loaded: LoadedRun) -> Iterator[_Write]:
    """Yield the run's writes, and the writes of other runs that it read."""
    reads = (step for step in loaded.run.steps if step.role is Role.STATE_READ)
    linked_steps = (loaded.steps_by_ref.get(link.ref) for read in reads for link in read.links)
    for step in dict.fromkeys((*loaded.run.steps, *filter(None, linked_steps))):
        if step.role is Role.STATE_WRITE and step.state_access is not None:
            yield _Write(step, step.state_access, payloads.input_of(step).text)
    for update in find_updates(loaded.run.steps):
        access = StateAccess("update", "state", update.key)
        yield _Write(update.node, access, _to_text(update.value), update)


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


def _diff_update(update: Update) -> str | None:
    """What the update changed or, if that is unknown, the update itself."""
    if update.after is UNKNOWN:
        return "\n".join(f" {line}" for line in _value_lines(update.value))
    old, new = [] if update.before is UNKNOWN else update.before, update.after
    if isinstance(old, list) and isinstance(new, list):
        # A conversation may be long, and nearly all of it stays as it was.
        pairs = enumerate(zip(old, new, strict=False))
        same = next((n for n, (a, b) in pairs if a != b), min(len(old), len(new)))
        if same:
            return _diff_lines(_item_lines(old[same:]), _item_lines(new[same:]))
    return _diff_lines([] if update.before is UNKNOWN else _value_lines(old), _value_lines(new))


def _diff_values(before: str | None, after: str | None) -> str | None:
    if before is None and after is None:
        return None
    return _diff_lines(_to_lines(before), _to_lines(after))


def _diff_lines(before: list[str], after: list[str]) -> str:
    lines = difflib.unified_diff(before[:_MAX_LINES], after[:_MAX_LINES], lineterm="", n=0)
    return "\n".join(line for line in list(lines)[2:] if not line.startswith("@@"))


def _to_lines(text: str | None) -> list[str]:
    value = decoding.parse(text)
    return _value_lines(value if isinstance(value, list | dict) else text or "")


def _value_lines(value: Any) -> list[str]:
    """Put each field or item on its own line, so that a diff shows only what changed."""
    if isinstance(value, dict) and not chat.messages(value):
        return [f"{name}: {json.dumps(item, ensure_ascii=False)}" for name, item in value.items()]
    if isinstance(value, list | dict):
        return _item_lines(value if isinstance(value, list) else [value])
    return _to_text(value).splitlines()


def _item_lines(items: list[Any]) -> list[str]:
    def line(item: Any) -> str:
        if conversation := chat.messages(item):
            return " ".join(layout.of_chat(conversation).split())
        return json.dumps(item, ensure_ascii=False)

    return [line(item) for item in items]


def _to_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

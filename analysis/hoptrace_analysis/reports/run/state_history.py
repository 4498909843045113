"""Each key of a run's shared state: its versions, their writers and readers, and what changed."""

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
from hoptrace_analysis.reports.run import turn_table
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
    return history_of(query, load_run(query, run), key)


def history_of(query: Query, case: LoadedRun, key: str | None = None) -> pl.DataFrame:
    writes = sorted(_writes(case), key=lambda w: (w[1].store or "", w[1].key or "", w[0].end))
    if key is not None:
        keys = sorted({access.key or "" for _, access, _ in writes})
        writes = [w for w in writes if key in (w[1].key, f"{w[1].store}[{w[1].key}]", w[1].store)]
        if not writes:
            known = f"its keys are {', '.join(keys[:20])}" if keys else "it has no traced state"
            raise HoptraceError(f"run {case.run.id[:8]} wrote no key {key!r}; {known}")
    readers = _readers(query, case.run, [step for step, _, _ in writes])
    lost = {f.step for f in case.run.findings if f.kind is LOST_UPDATE}
    versions: Counter[object] = Counter()
    last: dict[object, str | None] = {}
    rows = []
    for step, access, value in writes:
        name = access.store, access.key
        versions[name] += not access.is_rejected
        is_append = access.operation == "append"
        rows.append(
            {
                "state": access.store,
                "key": access.key,
                "version": None if access.is_rejected else versions[name],
                "at_s": case.offset_s(step.end),
                "writer": step.turn.agent,
                "span_id": step.span.span_id,
                "operation": access.operation,
                "rejected": access.is_rejected,
                "based_on": access.based_on or None,
                "overwrote_unread": step in lost,
                "readers": list(readers[step.span.span_id]) if step.state_access else [],
                "value": value,
                "diff": _difference(None if is_append else last.get(name), value),
            }
        )
        if not access.is_rejected:
            last[name] = _appended(last.get(name), value) if is_append else value
    return turn_table.frame(rows, _COLUMNS)


def _writes(case: LoadedRun) -> Iterator[tuple[Step, StateAccess, str | None]]:
    """The run's own writes, and those of other runs that it read."""
    reads = (step for step in case.run.steps if step.role is Role.STATE_READ)
    earlier = (case.steps_by_ref.get(link.ref) for read in reads for link in read.links)
    for step in dict.fromkeys((*case.run.steps, *filter(None, earlier))):
        if step.role is Role.STATE_WRITE and step.state_access is not None:
            yield step, step.state_access, payloads.input_of(step).text
        for key, value in langgraph.state_update(step).items():
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield step, StateAccess("update", "state", key), text


def _readers(query: Query, run: Run, writes: list[Step]) -> dict[str, dict[str, None]]:
    readers: dict[str, dict[str, None]] = defaultdict(dict)
    for step in run.steps:
        for link in step.links if step.role is Role.STATE_READ else ():
            readers[link.ref[1]][step.turn.agent] = None
    elsewhere = query(
        "select from_span_id, receiver from internal.handoffs where from_other_run "
        "and from_span_id in (select unnest($ids::varchar[])) order by sent_ns",
        {"ids": [step.span.span_id for step in writes]},
    )
    for span_id, reader in elsewhere.iter_rows():
        readers[span_id][reader] = None
    return readers


def _appended(before: str | None, added: str | None) -> str | None:
    old, new = parse_json(before or "[]"), parse_json(added)
    if not isinstance(old, list):
        return None
    return json.dumps(old + (new if isinstance(new, list) else [added]), ensure_ascii=False)


def _difference(before: str | None, after: str | None) -> str | None:
    if before is None and after is None:
        return None
    changes = list(difflib.unified_diff(_lines(before), _lines(after), lineterm="", n=0))[2:]
    return "\n".join(line for line in changes if not line.startswith("@@"))


def _lines(text: str | None) -> list[str]:
    """A field or an item to a line, so that a difference shows just what changed."""
    value: Any = parse_json(text)
    if isinstance(value, dict):
        lines = [f"{name}: {json.dumps(item, ensure_ascii=False)}" for name, item in value.items()]
    elif isinstance(value, list):
        lines = [json.dumps(item, ensure_ascii=False) for item in value]
    else:
        lines = (text or "").splitlines()
    return lines[:_MAX_LINES]

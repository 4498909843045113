"""Two runs side by side: where they first part, and the changes in cost and time."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import polars as pl

from hoptrace_analysis.content import payloads
from hoptrace_analysis.model import Role, Run, Step
from hoptrace_analysis.reports import Query, totals
from hoptrace_analysis.reports.record import Record
from hoptrace_analysis.reports.run import turn_table
from hoptrace_analysis.reports.run.load_run import LoadedRun, load_run, preview

_COMPARED = (Role.MODEL, Role.TOOL, Role.SEND, Role.STATE_WRITE)
_STEPS = {
    **dict.fromkeys(("agent", "step", "change", "a", "b", "span_id_a", "span_id_b"), pl.String),
    **dict.fromkeys(("seconds_a", "seconds_b", "cost_usd_a", "cost_usd_b"), pl.Float64),
}
_Key = tuple[str, str, int]  # Agent, step, and which time it was taken.


@dataclass(frozen=True, slots=True)
class Difference(Record):
    # Each run's columns, as in `runs`.
    a: dict[str, Any]
    b: dict[str, Any]
    # The earliest row of `steps` whose `change` is not "same", if there is one.
    first_difference: dict[str, Any] | None
    steps: pl.DataFrame
    agents: pl.DataFrame


def difference(query: Query, a: str, b: str) -> Difference:
    cases = load_run(query, a), load_run(query, b)
    first, second = (_keyed(case.run) for case in cases)
    costs = {call.step: call.cost_usd for case in cases for call in case.run.calls}
    timed = []
    for key in dict.fromkeys((*first, *second)):
        pair = first.get(key), second.get(key)
        change, texts = _compare(*pair)
        row: dict[str, Any] = {"agent": key[0], "step": key[1], "change": change}
        for side, step, text in zip("ab", pair, texts, strict=True):
            row[side] = text
            if step is not None:
                row[f"span_id_{side}"] = step.span.span_id
                row[f"seconds_{side}"] = (step.end - step.start) / 1e9
                row[f"cost_usd_{side}"] = costs.get(step)
        timed.append((_when(cases, pair, change), row))
    steps = turn_table.frame([row for _, row in sorted(timed, key=lambda entry: entry[0])], _STEPS)
    changed = steps.filter(pl.col("change") != "same")
    runs = [totals.runs(query, case.scope).row(0, named=True) for case in cases]
    first_difference = changed.row(0, named=True) if changed.height else None
    return Difference(runs[0], runs[1], first_difference, steps, _agents(query, cases))


def _keyed(run: Run) -> dict[_Key, Step]:
    """Keyed within each agent, so that agents that run side by side may do so in any order."""
    taken: Counter[tuple[str, str]] = Counter()
    keyed = {}
    for step in sorted(run.steps, key=lambda each: each.start):
        if step.starts_turn or step.role in _COMPARED:
            name = (
                "turn"
                if step.starts_turn
                else f"write {step.label}"
                if step.state_access
                else step.span.name
            )
            # A change of model is a change to the step, not another step.
            slot = step.turn.agent, "model call" if step.role is Role.MODEL else name
            keyed[*slot, taken[slot]] = step
            taken[slot] += 1
    return keyed


def _compare(a: Step | None, b: Step | None) -> tuple[str, tuple[str | None, str | None]]:
    if a is None or b is None:
        return "only in b" if a is None else "only in a", (None, None)
    for (change, ours), (_, theirs) in zip(_traits(a), _traits(b), strict=True):
        if ours != theirs:
            return change, _where_they_part(ours, theirs)
    return "same", (None, None)


def _traits(step: Step) -> list[tuple[str, str | None]]:
    # A framework's state and prompts hold ids and times, which would differ in any two runs.
    is_plain = step.from_shim or step.role in (Role.TOOL, Role.SEND)
    request = step.request
    output = (
        payloads.answer_of(step).text
        if request
        else payloads.output_of(step).identity
        if is_plain
        else None
    )
    return [
        ("model", (request.request_model or request.response_model) if request else None),
        ("input", payloads.input_of(step).identity if is_plain else None),
        ("error", step.error),
        ("output", output),
    ]


def _where_they_part(a: str | None, b: str | None) -> tuple[str | None, str | None]:
    shared = next((i for i, (x, y) in enumerate(zip(a or "", b or "", strict=False)) if x != y), 0)
    skip = max(shared - 40, 0)
    ours, theirs = (text and ("…" if skip else "") + text[skip:] for text in (a, b))
    return preview(ours), preview(theirs)


def _when(
    cases: tuple[LoadedRun, LoadedRun], pair: tuple[Step | None, Step | None], change: str
) -> float:
    """An output differs when its step ends, so what went on within the step comes first."""
    case, step = next((case, step) for case, step in zip(cases, pair, strict=True) if step)
    return case.offset_s(step.end if change in ("output", "error") else step.start)


def _agents(query: Query, cases: tuple[LoadedRun, LoadedRun]) -> pl.DataFrame:
    figures = ("turns", "model_calls", "cost_usd", "self_s", "critical_s")
    a, b = (
        totals.agents(query, case.scope).select(
            "agent", pl.col(figures).name.suffix(f"_{side}"), **{side: True}
        )
        for side, case in zip("ab", cases, strict=True)
    )
    both = a.join(b, "agent", how="full", coalesce=True, maintain_order="left_right")
    # An agent that took no part cost nothing. One whose cost is unknown stays so.
    absent = (
        pl.when(pl.col(side).is_null()).then(0).otherwise(f"{name}_{side}").alias(f"{name}_{side}")
        for name in figures
        for side in "ab"
    )
    return both.select("agent", *absent).with_columns(
        (pl.col(f"{name}_b") - pl.col(f"{name}_a")).round(12).alias(f"{name}_change")
        for name in ("cost_usd", "self_s", "critical_s")
    )

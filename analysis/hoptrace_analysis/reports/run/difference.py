"""Compares two runs step by step: where they first differ, and the changes in cost and time."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import polars as pl

from hoptrace_analysis.content import payloads
from hoptrace_analysis.model import Role, Run, Step
from hoptrace_analysis.reports import Query, totals
from hoptrace_analysis.reports.frames import build_frame
from hoptrace_analysis.reports.record import Record
from hoptrace_analysis.reports.run.load_run import LoadedRun, load_run, preview

_COMPARED_ROLES = (Role.MODEL, Role.TOOL, Role.SEND, Role.STATE_WRITE)
_STEP_COLUMNS = {
    **dict.fromkeys(("agent", "step", "change", "a", "b", "span_id_a", "span_id_b"), pl.String),
    **dict.fromkeys(("seconds_a", "seconds_b", "cost_usd_a", "cost_usd_b"), pl.Float64),
}
_Key = tuple[str, str, int]  # The agent, the step's name, and its occurrence number.


@dataclass(frozen=True, slots=True)
class Difference(Record):
    # Each run's row from `runs`.
    a: dict[str, Any]
    b: dict[str, Any]
    # The earliest row of `steps` whose `change` is not "same", if there is one.
    first_difference: dict[str, Any] | None
    steps: pl.DataFrame
    agents: pl.DataFrame


def difference(query: Query, a: str, b: str) -> Difference:
    loaded_runs = load_run(query, a), load_run(query, b)
    steps_a, steps_b = (_steps_by_key(loaded.run) for loaded in loaded_runs)
    costs = {call.step: call.cost_usd for loaded in loaded_runs for call in loaded.run.calls}
    timed_rows = []
    for key in dict.fromkeys((*steps_a, *steps_b)):
        pair = steps_a.get(key), steps_b.get(key)
        change, texts = _compare_steps(*pair)
        row: dict[str, Any] = {"agent": key[0], "step": key[1], "change": change}
        for label, step, text in zip("ab", pair, texts, strict=True):
            row[label] = text
            if step is not None:
                row[f"span_id_{label}"] = step.span.span_id
                row[f"seconds_{label}"] = (step.end - step.start) / 1e9
                row[f"cost_usd_{label}"] = costs.get(step)
        timed_rows.append((_time_of_difference(loaded_runs, pair, change), row))
    steps = build_frame(
        [row for _, row in sorted(timed_rows, key=lambda entry: entry[0])], _STEP_COLUMNS
    )
    changed = steps.filter(pl.col("change") != "same")
    runs = [totals.runs(query, loaded.scope).row(0, named=True) for loaded in loaded_runs]
    first_difference = changed.row(0, named=True) if changed.height else None
    return Difference(
        runs[0], runs[1], first_difference, steps, _compare_agents(query, loaded_runs)
    )


def _steps_by_key(run: Run) -> dict[_Key, Step]:
    """Key the steps for matching.

    Steps are numbered per agent, so the order in which concurrent agents ran makes no difference.
    """
    occurrences: Counter[tuple[str, str]] = Counter()
    keyed = {}
    for step in sorted(run.steps, key=lambda step: step.start):
        if step.starts_turn or step.role in _COMPARED_ROLES:
            slot = step.turn.agent, _step_name(step)
            keyed[*slot, occurrences[slot]] = step
            occurrences[slot] += 1
    return keyed


def _step_name(step: Step) -> str:
    # The model is left out of the name, so that a change of model shows as a changed step.
    if step.role is Role.MODEL:
        return "model call"
    if step.starts_turn:
        return "turn"
    return f"write {step.label}" if step.state_access else step.span.name


def _compare_steps(a: Step | None, b: Step | None) -> tuple[str, tuple[str | None, str | None]]:
    if a is None or b is None:
        return "only in b" if a is None else "only in a", (None, None)
    for (change, value_a), (_, value_b) in zip(
        _compared_fields(a), _compared_fields(b), strict=True
    ):
        if value_a != value_b:
            return change, _previews_at_difference(value_a, value_b)
    return "same", (None, None)


def _compared_fields(step: Step) -> list[tuple[str, str | None]]:
    # A framework's state and prompts contain ids and times, which differ between any two runs.
    is_comparable = step.from_shim or step.role in (Role.TOOL, Role.SEND)
    request = step.request
    if request:
        output = payloads.answer_of(step).text
    else:
        output = payloads.output_of(step).identity if is_comparable else None
    return [
        ("model", (request.request_model or request.response_model) if request else None),
        ("input", payloads.input_of(step).identity if is_comparable else None),
        ("error", step.error),
        ("output", output),
    ]


def _previews_at_difference(a: str | None, b: str | None) -> tuple[str | None, str | None]:
    """Return a preview of each text that starts shortly before their first difference."""
    common_length = next(
        (i for i, (x, y) in enumerate(zip(a or "", b or "", strict=False)) if x != y), 0
    )
    skip = max(common_length - 40, 0)
    value_a, value_b = (text and ("…" if skip else "") + text[skip:] for text in (a, b))
    return preview(value_a), preview(value_b)


def _time_of_difference(
    loaded_runs: tuple[LoadedRun, LoadedRun], pair: tuple[Step | None, Step | None], change: str
) -> float:
    """Return when a difference appeared, in seconds since the start of the run.

    An output or error appears when its step ends, so differences inside the step sort before it.
    """
    loaded, step = next(
        (loaded, step) for loaded, step in zip(loaded_runs, pair, strict=True) if step
    )
    return loaded.offset_s(step.end if change in ("output", "error") else step.start)


def _compare_agents(query: Query, loaded_runs: tuple[LoadedRun, LoadedRun]) -> pl.DataFrame:
    figures = ("turns", "model_calls", "cost_usd", "self_s", "critical_s")
    a, b = (
        totals.agents(query, loaded.scope).select(
            "agent", pl.col(figures).name.suffix(f"_{label}"), **{label: True}
        )
        for label, loaded in zip("ab", loaded_runs, strict=True)
    )
    joined = a.join(b, "agent", how="full", coalesce=True, maintain_order="left_right")
    # An agent that is missing from a run counts as zero there. An unknown cost stays null.
    zero_filled = (
        pl.when(pl.col(label).is_null())
        .then(0)
        .otherwise(f"{name}_{label}")
        .alias(f"{name}_{label}")
        for name in figures
        for label in "ab"
    )
    return joined.select("agent", *zero_filled).with_columns(
        (pl.col(f"{name}_b") - pl.col(f"{name}_a")).round(12).alias(f"{name}_change")
        for name in ("cost_usd", "self_s", "critical_s")
    )

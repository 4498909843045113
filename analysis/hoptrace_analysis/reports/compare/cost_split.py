"""Splits a change in cost into causes that add up to it: for the total, and for the mean run.

An agent's calls are divided into streams: those that stayed on a model, and those that moved from
one model to another. A stream's cost is a product of factors: runs, calls per run, tokens per call,
the cached share and dollars per token. Each cause gets its Shapley value, which is the mean of what
it adds over every order in which the causes could be applied. So there is no remainder.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import combinations
from typing import Any

import polars as pl

from hoptrace_analysis.reports.compare.streams import INPUT_KINDS, Factors, Stream, Usage, streams

# The parts of a change in the mean cost per run.
PARTS = {
    "calls_usd": "number of calls",
    "prompts_usd": "prompt length",
    "outputs_usd": "output length",
    "cache_usd": "cache use",
    "price_usd": "model or price",
    "tools_usd": "tools",
    "other_usd": "calls not priced by tokens",
    "unpriced_usd": "unpriced calls (no real change)",
}
# The parts of a change in the total cost.
BILL_PARTS = {
    "runs_usd": "number of runs",
    **{part: PARTS[part] for part in ("calls_usd", "prompts_usd", "outputs_usd", "cache_usd")},
    "model_usd": "another model",
    "price_usd": "price",
    **{part: PARTS[part] for part in ("tools_usd", "other_usd", "unpriced_usd")},
}
_MODEL_CHANGE = pl.Struct({"before": pl.String, "after": pl.String, "change_usd": pl.Float64})
_BILL_COLUMNS: dict[str, Any] = {
    "agent": pl.String,
    **dict.fromkeys(("before_usd", "after_usd", "change_usd", *BILL_PARTS), pl.Float64),
    "models": pl.List(_MODEL_CHANGE),
    **dict.fromkeys(("runs_before", "runs_after", "unpriced_before", "unpriced_after"), pl.Int64),
}
NO_BILL = pl.DataFrame(schema=_BILL_COLUMNS)
_DECIMALS = 12
_Counts = tuple[int, int]  # Of runs, before and after.
_Parts = dict[str, float]


def bill(
    usage: Mapping[str, Usage], agent_runs: Mapping[str, _Counts], run_counts: _Counts
) -> pl.DataFrame:
    """Return each cause's part of the change in the total of the known cost.

    The first row is for all agents, and has a null `agent`. A row for each agent follows, the
    largest change first.
    """
    rows = []
    all_models: dict[tuple[str, str], float] = defaultdict(float)
    for agent, sums in usage.items():
        runs = _runs_of(sums, agent_runs.get(agent))
        splits = [(stream, _split(stream, runs)) for stream in streams(sums, runs)]
        models: dict[tuple[str, str], float] = defaultdict(float)
        for stream, parts in splits:
            models[stream.models] += parts["model_usd"]
            all_models[stream.models] += parts["model_usd"]
        row = _add_up((parts for _, parts in splits), BILL_PARTS)
        for name, cohort, run_count in zip(("before", "after"), sums, runs, strict=True):
            row[f"{name}_usd"] = math.fsum(each["usd"] for each in cohort.values())
            row[f"runs_{name}"] = run_count
            row[f"unpriced_{name}"] = sum(
                each["calls"] for source, each in cohort.items() if source.billing == "unpriced"
            )
        rows.append(row | {"agent": agent, "models": _model_changes(models)})
    total = _add_up(rows, ("before_usd", "after_usd", *BILL_PARTS))
    for name, run_count in zip(("before", "after"), run_counts, strict=True):
        total[f"runs_{name}"] = run_count
        total[f"unpriced_{name}"] = sum(row[f"unpriced_{name}"] for row in rows)
    total |= {"agent": None, "models": _model_changes(all_models)}
    for row in (total, *rows):
        row["change_usd"] = row["after_usd"] - row["before_usd"]
    return _to_frame(total, rows, _BILL_COLUMNS, _DECIMALS)


def cost_split(
    usage: Mapping[str, Usage], agent_runs: Mapping[str, _Counts], run_counts: _Counts
) -> pl.DataFrame:
    """Return each cause's part of the change, in dollars per run.

    The first row is for the whole run, and has a null `agent`. A row for each agent follows, per
    run that it is in. Its figures are null if it is in the runs of only one cohort.
    """
    rows, of_run = [], []
    for agent, sums in usage.items():
        runs = _runs_of(sums, agent_runs.get(agent))
        shares = runs[0] / run_counts[0], runs[1] / run_counts[1]
        own = []
        for stream in streams(sums, runs):
            own.append(_per_run_parts(stream, (1, 1)))
            of_run.append(_per_run_parts(stream, shares))
        rows.append({"agent": agent, **(_add_up(own, ("change_usd", *PARTS)) if all(runs) else {})})
    total = {"agent": None, **_add_up(of_run, ("change_usd", *PARTS))}
    columns = {"agent": pl.String, **dict.fromkeys(("change_usd", *PARTS), pl.Float64)}
    return _to_frame(total, rows, columns, 15)


def _runs_of(usage: Usage, runs: _Counts | None) -> _Counts:
    """An agent has a run wherever it has calls, even if they arrived after runs were counted."""
    before, after = runs or (0, 0)
    return max(before, int(bool(usage[0]))), max(after, int(bool(usage[1])))


def _per_run_parts(stream: Stream, runs: tuple[float, float]) -> _Parts:
    parts = _split(stream, runs)
    parts["price_usd"] += parts.pop("model_usd")
    # An agent that is in a larger share of the runs makes more calls in the mean run.
    parts[stream.causes["calls"]] += parts.pop("runs_usd")
    return parts | {"change_usd": math.fsum(parts.values())}


def _add_up(rows: Iterable[Mapping[str, Any]], names: Iterable[str]) -> dict[str, Any]:
    listed = list(rows)
    return {name: math.fsum(row[name] for row in listed) for name in names}


def _model_changes(models: Mapping[tuple[str, str], float]) -> list[dict[str, Any]]:
    ranked = sorted((-abs(round(usd, _DECIMALS)), pair) for pair, usd in models.items())
    return [
        {"before": pair[0], "after": pair[1], "change_usd": round(models[pair], _DECIMALS)}
        for size, pair in ranked
        if size
    ]


def _to_frame(
    total: dict[str, Any], rows: list[dict[str, Any]], columns: dict[str, Any], decimals: int
) -> pl.DataFrame:
    rows = sorted(rows, key=lambda r: (-abs(round(r.get("change_usd", 0), _DECIMALS)), r["agent"]))
    rounded = [
        {k: round(v, decimals) + 0.0 if isinstance(v, float) else v for k, v in row.items()}
        for row in (total, *rows)
    ]
    return pl.DataFrame(rounded, columns)


def _cost(factors: Factors) -> float:
    factor = defaultdict(float, factors)
    input_rate = sum(factor[f"{name}_share"] * factor[f"{name}_rate"] for name in INPUT_KINDS)
    tokens_usd = factor["input"] * input_rate + factor["output"] * factor["output_rate"]
    return factor["runs"] * factor["calls"] * (tokens_usd + factor["fee"])


def _split(stream: Stream, runs: tuple[float, float]) -> _Parts:
    """Return the Shapley value of each cause."""
    # A factor that one cohort does not have, such as the price of tokens that it never used, is
    # treated as unchanged.
    before = stream.after | stream.before | {"runs": runs[0]}
    after = stream.before | stream.after | {"runs": runs[1]}
    cause_of = stream.causes | {"runs": "runs_usd"}
    causes = sorted({cause_of[name] for name in before if before[name] != after[name]})
    costs = {
        frozenset(applied): _cost(
            {name: (after if cause_of[name] in applied else before)[name] for name in before}
        )
        for size in range(len(causes) + 1)
        for applied in combinations(causes, size)
    }
    parts = dict.fromkeys(BILL_PARTS, 0.0)
    for applied, cost in costs.items():
        for cause in sorted(applied):
            divisor = len(causes) * math.comb(len(causes) - 1, len(applied) - 1)
            parts[cause] += (cost - costs[applied - {cause}]) / divisor
    return parts

"""Splits a change in the mean cost per run into causes that add up to the change.

An agent's cost is a product of factors: the number of calls, tokens per call, the cached share and
dollars per token. Each cause gets its Shapley value, which is the mean of what it adds over every
order in which the causes could be applied. No order is favoured, and there is no remainder.
"""

import math
from collections import defaultdict
from itertools import combinations
from typing import Any

import polars as pl

from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.compare.cohorts import Cohorts

PARTS = {
    "calls_usd": "number of calls",
    "prompts_usd": "prompt length",
    "outputs_usd": "output length",
    "cache_usd": "cache use",
    "price_usd": "price",
    "tools_usd": "tools",
    "other_usd": "calls not priced by tokens",
    "unpriced_usd": "unpriced calls (no real change)",
}
# Input tokens are uncached ("fresh"), read from the cache, or written to it.
_INPUT_KINDS = ("fresh", "read", "written")
# The cause that each factor belongs to.
_CAUSES = {
    "calls": "calls_usd",
    "priced_share": "unpriced_usd",
    "input": "prompts_usd",
    "output": "outputs_usd",
    **{f"{name}_share": "cache_usd" for name in _INPUT_KINDS},
    **{f"{name}_rate": "price_usd" for name in (*_INPUT_KINDS, "output", "fee")},
    "metered_share": "price_usd",
    "flat_rate": "other_usd",
    "tools": "tools_usd",
}
_Sums = dict[str, dict[str, Any]]  # Keyed by how the calls were billed.
_Factors = dict[str, float]


def cost_split(query: Query, cohorts: Cohorts, run_counts: tuple[int, int]) -> pl.DataFrame:
    """Return each cause's part of the change, in dollars per run.

    The first row is for the whole run, and has a null `agent`. A row for each agent follows.
    """
    rows = []
    for agent, sums in _query_sums(query, cohorts).items():
        before, after = map(_cost_factors, sums, run_counts)
        # A factor that one cohort does not have, such as the price of calls that it never made, is
        # treated as unchanged.
        before, after = after | before, before | after
        rows.append({"agent": agent, **_shapley_values(before, after)})
    agents = pl.DataFrame(rows, {"agent": pl.String, **dict.fromkeys(PARTS, pl.Float64)})
    run_total = agents.select(pl.lit(None, pl.String).alias("agent"), pl.col(*PARTS).sum())
    change = pl.sum_horizontal(*PARTS)
    return pl.concat([run_total, agents.sort(-change.abs().round(12), "agent")]).select(
        "agent", change.alias("change_usd").round(15), pl.col(*PARTS).round(15)
    )


def _query_sums(query: Query, cohorts: Cohorts) -> dict[str, list[_Sums]]:
    frame = query(
        f"""
        select agent, is_after,
            case when kind = 'tool' then 0 when cost_usd is null or is_partial then 1
                when input_cost_usd > 0 then 2 else 3 end as billing,
            count(*) as calls, sum(cost_usd) as usd, sum(input_cost_usd) as input_usd,
            sum(cache_read_cost_usd) as read_usd, sum(cache_write_cost_usd) as written_usd,
            sum(input_tokens)::double as input, sum(output_tokens)::double as output,
            sum(cache_read_tokens)::double as read, sum(cache_write_tokens)::double as written
        from {cohorts.rows("calls")} group by all
        """,
        cohorts.parameters,
    )
    sums: dict[str, list[_Sums]] = defaultdict(lambda: [{}, {}])
    for row in frame.fill_null(0).iter_rows(named=True):
        billing = ("tool", "unpriced", "metered", "flat")[row["billing"]]
        sums[row["agent"]][row["is_after"]][billing] = row
    return sums


def _cost_factors(sums: _Sums, run_count: int) -> _Factors:
    """Return the factors of an agent's cost per run, omitting any whose denominator is zero."""
    tool, unpriced, metered, flat = (
        defaultdict(float, sums.get(name, {})) for name in ("tool", "unpriced", "metered", "flat")
    )
    priced = metered["calls"] + flat["calls"]
    metered["fresh"] = metered["input"] - metered["read"] - metered["written"]
    metered["fresh_usd"] = metered["input_usd"] - metered["read_usd"] - metered["written_usd"]
    non_input_usd = metered["usd"] - metered["input_usd"]
    # With no output tokens, the rest of the cost can only be per-request fees.
    fees_usd = 0 if metered["output"] else non_input_usd
    ratios = {
        "calls": (priced + unpriced["calls"], run_count),
        "priced_share": (priced, priced + unpriced["calls"]),
        "metered_share": (metered["calls"], priced),
        "input": (metered["input"], metered["calls"]),
        "output": (metered["output"], metered["calls"]),
        **{f"{name}_share": (metered[name], metered["input"]) for name in _INPUT_KINDS},
        **{f"{name}_rate": (metered[f"{name}_usd"], metered[name]) for name in _INPUT_KINDS},
        "output_rate": (non_input_usd, metered["output"]),
        "fee_rate": (fees_usd, metered["calls"]),
        "flat_rate": (flat["usd"], flat["calls"]),
        "tools": (tool["usd"], run_count),
    }
    return {
        name: numerator / denominator
        for name, (numerator, denominator) in ratios.items()
        if denominator
    }


def _cost_per_run(factors: _Factors) -> float:
    factor = defaultdict(float, factors)
    input_rate = sum(factor[f"{name}_share"] * factor[f"{name}_rate"] for name in _INPUT_KINDS)
    metered = (
        factor["input"] * input_rate + factor["output"] * factor["output_rate"] + factor["fee_rate"]
    )
    per_call = (
        factor["metered_share"] * metered + (1 - factor["metered_share"]) * factor["flat_rate"]
    )
    return factor["calls"] * factor["priced_share"] * per_call + factor["tools"]


def _shapley_values(before: _Factors, after: _Factors) -> dict[str, float]:
    causes = sorted({_CAUSES[name] for name in before if before[name] != after[name]})
    costs = {
        frozenset(applied): _cost_per_run(
            {name: (after if _CAUSES[name] in applied else before)[name] for name in before}
        )
        for size in range(len(causes) + 1)
        for applied in combinations(causes, size)
    }
    parts = dict.fromkeys(PARTS, 0.0)
    for applied, cost in costs.items():
        for cause in sorted(applied):
            divisor = len(causes) * math.comb(len(causes) - 1, len(applied) - 1)
            parts[cause] += (cost - costs[applied - {cause}]) / divisor
    return parts

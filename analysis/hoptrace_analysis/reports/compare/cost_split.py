"""Why a run's mean cost changed, in parts that add up to the change.

An agent's cost is a product of factors: calls, tokens to a call, the cached share, dollars to a
token. Each cause gets its Shapley value, the mean of what it adds over every order in which the
causes could be applied. So no order is favoured, and nothing is left over.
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
_INPUTS = ("fresh", "read", "written")
# The cause that each factor belongs to.
_CAUSES = {
    "calls": "calls_usd",
    "priced_share": "unpriced_usd",
    "input": "prompts_usd",
    "output": "outputs_usd",
    **{f"{name}_share": "cache_usd" for name in _INPUTS},
    **{f"{name}_rate": "price_usd" for name in (*_INPUTS, "output", "fee")},
    "metered_share": "price_usd",
    "flat_rate": "other_usd",
    "tools": "tools_usd",
}
_Sums = dict[str, dict[str, Any]]  # By how the calls were billed.
_Factors = dict[str, float]


def cost_split(query: Query, sides: Cohorts, runs: tuple[int, int]) -> pl.DataFrame:
    """Dollars per run: first for the run, whose `agent` is null, then for each agent."""
    rows = []
    for agent, sums in _sums(query, sides).items():
        before, after = (_factors(each, n) for each, n in zip(sums, runs, strict=True))
        # What one side says nothing of, such as the price of calls that it never made, stays put.
        before, after = after | before, before | after
        rows.append({"agent": agent, **_shapley(before, after)})
    agents = pl.DataFrame(rows, {"agent": pl.String, **dict.fromkeys(PARTS, pl.Float64)})
    whole = agents.select(pl.lit(None, pl.String).alias("agent"), pl.col(*PARTS).sum())
    change = pl.sum_horizontal(*PARTS)
    return pl.concat([whole, agents.sort(-change.abs().round(12), "agent")]).select(
        "agent", change.alias("change_usd").round(15), pl.col(*PARTS).round(15)
    )


def _sums(query: Query, sides: Cohorts) -> dict[str, list[_Sums]]:
    frame = query(
        f"""
        select agent, is_after,
            case when kind = 'tool' then 0 when cost_usd is null then 1
                when input_cost_usd > 0 then 2 else 3 end as billing,
            count(*) as calls, sum(cost_usd) as usd, sum(input_cost_usd) as input_usd,
            sum(cache_read_cost_usd) as read_usd, sum(cache_write_cost_usd) as written_usd,
            sum(input_tokens)::double as input, sum(output_tokens)::double as output,
            sum(cache_read_tokens)::double as read, sum(cache_write_tokens)::double as written
        from {sides.rows("calls")} group by all
        """,
        sides.parameters,
    )
    sums: dict[str, list[_Sums]] = defaultdict(lambda: [{}, {}])
    for row in frame.fill_null(0).iter_rows(named=True):
        billing = ("tool", "unpriced", "metered", "flat")[row["billing"]]
        sums[row["agent"]][row["is_after"]][billing] = row
    return sums


def _factors(sums: _Sums, runs: int) -> _Factors:
    """Those that would be zero over zero are left out."""
    tool, unpriced, metered, flat = (
        defaultdict(float, sums.get(name, {})) for name in ("tool", "unpriced", "metered", "flat")
    )
    priced = metered["calls"] + flat["calls"]
    metered["fresh"] = metered["input"] - metered["read"] - metered["written"]
    metered["fresh_usd"] = metered["input_usd"] - metered["read_usd"] - metered["written_usd"]
    rest_usd = metered["usd"] - metered["input_usd"]
    # With no output, the rest can only be fees for each request.
    fees_usd = 0 if metered["output"] else rest_usd
    ratios = {
        "calls": (priced + unpriced["calls"], runs),
        "priced_share": (priced, priced + unpriced["calls"]),
        "metered_share": (metered["calls"], priced),
        "input": (metered["input"], metered["calls"]),
        "output": (metered["output"], metered["calls"]),
        **{f"{name}_share": (metered[name], metered["input"]) for name in _INPUTS},
        **{f"{name}_rate": (metered[f"{name}_usd"], metered[name]) for name in _INPUTS},
        "output_rate": (rest_usd, metered["output"]),
        "fee_rate": (fees_usd, metered["calls"]),
        "flat_rate": (flat["usd"], flat["calls"]),
        "tools": (tool["usd"], runs),
    }
    return {name: part / whole for name, (part, whole) in ratios.items() if whole}


def _cost(factors: _Factors) -> float:
    f = defaultdict(float, factors)
    input_rate = sum(f[f"{name}_share"] * f[f"{name}_rate"] for name in _INPUTS)
    metered = f["input"] * input_rate + f["output"] * f["output_rate"] + f["fee_rate"]
    per_call = f["metered_share"] * metered + (1 - f["metered_share"]) * f["flat_rate"]
    return f["calls"] * f["priced_share"] * per_call + f["tools"]


def _shapley(before: _Factors, after: _Factors) -> dict[str, float]:
    causes = sorted({_CAUSES[name] for name in before if before[name] != after[name]})
    costs = {
        frozenset(applied): _cost(
            {name: (after if _CAUSES[name] in applied else before)[name] for name in before}
        )
        for size in range(len(causes) + 1)
        for applied in combinations(causes, size)
    }
    parts = dict.fromkeys(PARTS, 0.0)
    for applied, cost in costs.items():
        for cause in sorted(applied):
            orders = len(causes) * math.comb(len(causes) - 1, len(applied) - 1)
            parts[cause] += (cost - costs[applied - {cause}]) / orders
    return parts

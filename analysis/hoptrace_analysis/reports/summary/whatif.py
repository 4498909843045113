"""Estimates the cost if an agent had used another model, assuming the same token counts."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import Any

import polars as pl

from hoptrace._pricing import price_file, price_list
from hoptrace._pricing.calculator import MINUTE_NS, quote, quoted_rates
from hoptrace._pricing.custom_prices import FILE, CustomPrices
from hoptrace_analysis.errors import HoptraceError, did_you_mean
from hoptrace_analysis.model import CostSum, Usage
from hoptrace_analysis.reports import Query, totals
from hoptrace_analysis.reports.scope import Scope, parse_time_ns

_COLUMNS = {
    **dict.fromkeys(("agent", "model", "whatif_model"), pl.String),
    "model_calls": pl.Int64,
    **dict.fromkeys(("cost_usd", "whatif_cost_usd", "change_usd"), pl.Float64),
    **dict.fromkeys(("unpriced_calls", "whatif_unpriced_calls"), pl.Int64),
    "assumes": pl.String,
}


@dataclass(slots=True)
class _CostPair:
    """The actual cost of a set of calls, and the cost quoted for them with the other model."""

    actual: CostSum = field(default_factory=CostSum)
    quoted: CostSum = field(default_factory=CostSum)
    # The two sums can be subtracted only if they leave out the same unpriced calls.
    is_comparable: bool = True
    calls: int = 0

    def add(self, calls: int, actual: float | None, quoted: float | None, is_partial: bool) -> None:
        self.calls += calls
        self.is_comparable &= (actual is None) == (quoted is None) and not is_partial
        for cost, usd in ((self.actual, actual), (self.quoted, quoted)):
            cost.unpriced += calls if usd is None or is_partial else 0
            if usd is not None:
                cost.priced += calls
                cost.known_usd += usd

    def figures(self) -> tuple[Any, ...]:
        actual, quoted = self.actual, self.quoted
        change = (
            quoted.known_usd - actual.known_usd if self.is_comparable and actual.priced else None
        )
        dollars = (usd and round(usd, 12) for usd in (actual.usd, quoted.usd, change))
        return self.calls, *dollars, actual.unpriced, quoted.unpriced


def whatif(query: Query, scope: Scope, model: str, agent: str | None = None) -> pl.DataFrame:
    """Return a row for each agent and each model that it actually used, most expensive first.

    Tool calls are not included.
    """
    custom_prices = price_file.read(
        "".join(query("select text from internal.own_prices", {})["text"])
    )
    name = _resolve_model_name(custom_prices, model)
    if agent is not None:
        totals.require_agent(query, agent)
    cost_pairs: dict[tuple[str, str | None], _CostPair] = defaultdict(_CostPair)
    for agent_name, used_model, calls, usd, is_partial, tier, at_ns, *mean_usage in _call_groups(
        query, scope, agent, custom_prices, name
    ):
        usd_per_call = quote(custom_prices, name, Usage(*mean_usage), tier, at_ns)
        cost_pairs[agent_name, used_model].add(
            calls, usd, usd_per_call and usd_per_call * calls, is_partial
        )
    rows = [
        (*key, model, *cost_pair.figures(), "same tokens") for key, cost_pair in cost_pairs.items()
    ]
    frame = pl.DataFrame(rows, _COLUMNS, orient="row")
    return frame.sort(-pl.col("cost_usd"), "agent", "model", nulls_last=True)


def _resolve_model_name(custom_prices: CustomPrices, model: str) -> str:
    listing = price_list.find_named(model.lower().strip())
    for name in (model, *([listing.id] if listing else [])):
        if quote(custom_prices, name, Usage(1, 1), None, parse_time_ns("0s")) is not None:
            return name
    listed_names = (entry.id if "/" in model else entry.model.id for entry in price_list.listings())
    fix = did_you_mean(model, {*custom_prices.models, *custom_prices.aliases, *listed_names})
    raise HoptraceError(
        f"no price is known for the model {model!r}; {fix or f'give its rates in {FILE}'}"
    )


def _call_groups(
    query: Query, scope: Scope, agent: str | None, custom_prices: CustomPrices, model: str
) -> Iterator[tuple[Any, ...]]:
    """Group the model calls so that the same rates of `model` apply throughout each group.

    A group can then be priced as its mean usage times its number of calls.
    """
    calls = f"""
        from internal.calls
        where kind = 'model' and ($agent::varchar is null or agent = $agent)
            and {scope.of_agents("agent")}
    """
    parameters = scope.parameters | {"agent": agent}
    minutes = f"select distinct service_tier, start_ns // {MINUTE_NS} * {MINUTE_NS} as ns {calls}"
    times = query(
        f"select service_tier, list(ns order by ns) from ({minutes}) group by 1", parameters
    )
    price_changes, thresholds = set(), set()
    for tier, starts in times.iter_rows():
        for rates, period_starts in groupby(
            starts, partial(quoted_rates, custom_prices, model, tier)
        ):
            price_changes.add(next(period_starts))
            thresholds |= rates.thresholds() if rates else set()
    return query(
        f"""
        select agent, name, count(*), sum(cost_usd), is_partial, service_tier, min(start_ns),
            avg(input_tokens), avg(output_tokens), avg(coalesce(cache_read_tokens, 0)),
            avg(coalesce(cache_write_tokens, 0)),
            avg(least(coalesce(cache_write_1h_tokens, 0), coalesce(cache_write_tokens, 0))),
            avg(least(coalesce(reasoning_tokens, 0), output_tokens))
        {calls}
        group by agent, name, service_tier, is_partial,
            cost_usd is null, input_tokens is null, output_tokens is null,
            len(list_filter($changes::bigint[], lambda ns: start_ns >= ns)),
            len(list_filter($thresholds::bigint[], lambda above: input_tokens > above))
        """,
        parameters | {"changes": list(price_changes), "thresholds": list(thresholds)},
    ).iter_rows()

"""The bill if an agent had used another model, for the very same tokens."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import Any

import polars as pl

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.formatting.humanize import did_you_mean
from hoptrace_analysis.model import CostSum, Usage
from hoptrace_analysis.pricing import price_file, price_list
from hoptrace_analysis.pricing.calculator import MINUTE_NS, quote, quoted_rates
from hoptrace_analysis.pricing.custom_prices import FILE, CustomPrices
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
class _Tally:
    paid: CostSum = field(default_factory=CostSum)
    quoted: CostSum = field(default_factory=CostSum)
    # Sums that lack different calls have no difference.
    are_alike: bool = True

    def add(self, calls: int, paid: float | None, quoted: float | None) -> None:
        self.are_alike &= (paid is None) == (quoted is None)
        for bill, usd in ((self.paid, paid), (self.quoted, quoted)):
            if usd is None:
                bill.unpriced += calls
            else:
                bill.priced += calls
                bill.known_usd += usd

    def figures(self) -> tuple[Any, ...]:
        paid, quoted = self.paid, self.quoted
        change = quoted.known_usd - paid.known_usd if self.are_alike and paid.priced else None
        dollars = (usd and round(usd, 12) for usd in (paid.usd, quoted.usd, change))
        return paid.priced + paid.unpriced, *dollars, paid.unpriced, quoted.unpriced


def whatif(query: Query, scope: Scope, model: str, agent: str | None = None) -> pl.DataFrame:
    """A row for each agent and each model that it did use, dearest first. Tools are left out."""
    book = price_file.read("".join(query("select text from internal.own_prices", {})["text"]))
    name = _priced_name(book, model)
    if agent is not None:
        totals.require_agent(query, agent)
    tallies: dict[tuple[str, str | None], _Tally] = defaultdict(_Tally)
    for who, used, calls, usd, tier, at_ns, *mean in _alike_calls(query, scope, agent, book, name):
        each = quote(book, name, Usage(*mean), tier, at_ns)
        tallies[who, used].add(calls, usd, each and each * calls)
    rows = [(*key, model, *tally.figures(), "same tokens") for key, tally in tallies.items()]
    frame = pl.DataFrame(rows, _COLUMNS, orient="row")
    return frame.sort(-pl.col("cost_usd"), "agent", "model", nulls_last=True)


def _priced_name(book: CustomPrices, model: str) -> str:
    listing = price_list.find_named(model.lower().strip())
    for name in (model, *([listing.id] if listing else [])):
        if quote(book, name, Usage(1, 1), None, parse_time_ns("0s")) is not None:
            return name
    listed = (each.id if "/" in model else each.model.id for each in price_list.listings())
    remedy = did_you_mean(model, {*book.models, *book.aliases, *listed})
    raise HoptraceError(
        f"no price is known for the model {model!r}; {remedy or f'give its rates in {FILE}'}"
    )


def _alike_calls(
    query: Query, scope: Scope, agent: str | None, book: CustomPrices, model: str
) -> Iterator[tuple[Any, ...]]:
    """Calls that the very same rates apply to cost what as many of their mean would."""
    calls = f"""
        from internal.calls
        where kind = 'model' and ($agent::varchar is null or agent = $agent) and {scope.where}
    """
    parameters = scope.parameters | {"agent": agent}
    minutes = f"select distinct service_tier, start_ns // {MINUTE_NS} * {MINUTE_NS} as ns {calls}"
    times = query(
        f"select service_tier, list(ns order by ns) from ({minutes}) group by 1", parameters
    )
    changes, thresholds = set(), set()
    for tier, starts in times.iter_rows():
        for rates, lasting in groupby(starts, partial(quoted_rates, book, model, tier)):
            changes.add(next(lasting))
            thresholds |= rates.thresholds() if rates else set()
    return query(
        f"""
        select agent, name, count(*), sum(cost_usd), service_tier, min(start_ns),
            avg(input_tokens), avg(output_tokens), avg(coalesce(cache_read_tokens, 0)),
            avg(coalesce(cache_write_tokens, 0)),
            avg(least(coalesce(cache_write_1h_tokens, 0), coalesce(cache_write_tokens, 0))),
            avg(least(coalesce(reasoning_tokens, 0), output_tokens))
        {calls}
        group by agent, name, service_tier,
            cost_usd is null, input_tokens is null, output_tokens is null,
            len(list_filter($changes::bigint[], lambda ns: start_ns >= ns)),
            len(list_filter($thresholds::bigint[], lambda above: input_tokens > above))
        """,
        parameters | {"changes": list(changes), "thresholds": list(thresholds)},
    ).iter_rows()

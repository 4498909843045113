"""The bill if an agent had used another model, for the very same tokens."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from hoptrace_analysis import price_file, price_list
from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.figures import nearest
from hoptrace_analysis.model import Bill, Usage
from hoptrace_analysis.price_book import FILE, PriceBook
from hoptrace_analysis.prices import quote
from hoptrace_analysis.reports import Query, books
from hoptrace_analysis.reports.scope import Scope, nanoseconds

_CALLS_AT_A_TIME = 50_000
_COLUMNS = {
    **dict.fromkeys(("agent", "model", "whatif_model"), pl.String),
    "model_calls": pl.Int64,
    **dict.fromkeys(("cost_usd", "whatif_cost_usd", "change_usd"), pl.Float64),
    **dict.fromkeys(("unpriced_calls", "whatif_unpriced_calls"), pl.Int64),
    "assumes": pl.String,
}


@dataclass(slots=True)
class _Tally:
    paid: Bill = field(default_factory=Bill)
    quoted: Bill = field(default_factory=Bill)
    # Sums that lack different calls have no difference.
    are_alike: bool = True

    def add(self, paid: float | None, quoted: float | None) -> None:
        self.are_alike &= (paid is None) == (quoted is None)
        for bill, usd in ((self.paid, paid), (self.quoted, quoted)):
            if usd is None:
                bill.unpriced += 1
            else:
                bill.priced += 1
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
        books.require_agent(query, agent)
    tallies: dict[tuple[str, str | None], _Tally] = defaultdict(_Tally)
    for who, used, usd, tier, start_ns, *tokens in _calls(query, scope, agent):
        tallies[who, used].add(usd, quote(book, name, Usage(*tokens), tier, start_ns))
    rows = [(*key, model, *tally.figures(), "same tokens") for key, tally in tallies.items()]
    frame = pl.DataFrame(rows, _COLUMNS, orient="row")
    return frame.sort(-pl.col("cost_usd"), "agent", "model", nulls_last=True)


def _priced_name(book: PriceBook, model: str) -> str:
    listing = price_list.find_named(model.lower().strip())
    for name in (model, *([listing.id] if listing else [])):
        if quote(book, name, Usage(1, 1), None, nanoseconds("0s")) is not None:
            return name
    listed = (each.id if "/" in model else each.model.id for each in price_list.listings())
    remedy = nearest(model, {*book.models, *book.aliases, *listed})
    raise HoptraceError(
        f"no price is known for the model {model!r}; {remedy or f'give its rates in {FILE}'}"
    )


def _calls(query: Query, scope: Scope, agent: str | None) -> Iterator[tuple[Any, ...]]:
    """A stretch of time after another, so that no one answer is large."""
    calls = f"""
        from internal.calls
        where kind = 'model' and ($agent::varchar is null or agent = $agent) and {scope.where}
    """
    parameters = scope.parameters | {"agent": agent}
    starts = query(
        f"""
        select distinct run_start_ns from (
            select run_start_ns, row_number() over (order by run_start_ns) - 1 as place {calls}
        ) where place % {_CALLS_AT_A_TIME} = 0 order by 1
        """,
        parameters,
    )["run_start_ns"].to_list()
    for first, beyond in zip(starts, [*starts[1:], 2**63 - 1], strict=False):
        yield from query(
            f"""
            select agent, name, cost_usd, service_tier, start_ns, input_tokens, output_tokens,
                cache_read_tokens, cache_write_tokens, cache_write_1h_tokens, reasoning_tokens
            {calls} and run_start_ns >= $first and run_start_ns < $beyond
            """,
            parameters | {"first": first, "beyond": beyond},
        ).iter_rows()

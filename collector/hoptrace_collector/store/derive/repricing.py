"""Applies new prices to the stored calls, and sums their costs again. It reads no span.

Where a cost needs more than rates and tokens, or a finding depends on one, the run is marked as
outdated instead, and is then attributed again.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import orjson
import pyarrow as pa
from duckdb import DuckDBPyConnection

from hoptrace._pricing.calculator import MINUTE_NS, Price, Product, price_of, price_tool_call
from hoptrace._pricing.custom_prices import FILE, CustomPrices
from hoptrace_collector.store.derive import outdated
from hoptrace_collector.store.rows import registered

_DAY_NS = 24 * 60 * MINUTE_NS
_SLICE_SPANS = 400_000  # Each slice is one transaction, which bounds the memory.
_RATE_NAMES = ("input", "cache_read", "cache_write", "cache_write_1h", "output", "reasoning")
# A row holds for the calls of one product and period whose input is over `above` and up to `upto`.
_RATES = pa.schema(
    dict.fromkeys(("product", "priced_as", "priced_by", "price_source"), pa.string())
    | dict.fromkeys(("period", "above", "upto"), pa.int64())
    | dict.fromkeys(("is_simple", "is_flat"), pa.bool_())
    | dict.fromkeys(("discount", "factor", "per_request", *_RATE_NAMES), pa.float64())
)
_TOOL_RATES = pa.schema({"name": pa.string(), "usd": pa.float64(), "priced_as": pa.string()})
_PERIOD = f"start_ns // if(product in (select product from hourly), {MINUTE_NS}, {_DAY_NS})"
_SLICES = """
select min(run_start_ns), max(run_start_ns) from (
    select run_start_ns, sum(spans) over (order by run_start_ns) as total from internal.runs
) group by total // ? order by 1
"""
# The arithmetic is that of `Rates.costs`, and a test holds the two equal.
_NEW_COSTS = f"""
create or replace temp table repriced as
with matched as (
    select c.rowid as id, run_id, is_plain and is_simple as is_simple,
        r.* exclude (is_simple), input_tokens, output_tokens,
        r.input is not null and (is_flat or input_tokens + output_tokens is not null) as is_priced,
        coalesce(cache_read_tokens, 0) as n_read, coalesce(cache_write_tokens, 0) as n_written,
        least(coalesce(cache_write_1h_tokens, 0), n_written) as n_1h,
        least(coalesce(reasoning_tokens, 0), output_tokens) as n_reasoning
    from (select rowid, *, {_PERIOD} as period from internal.calls where {{where}}) c
    join rates r on c.product = r.product and c.period = r.period
        and coalesce(input_tokens, 0) > above and coalesce(input_tokens, 0) <= upto
), costs as (
    select *, n_read * cache_read as reads,
        (n_written - n_1h) * cache_write + n_1h * cache_write_1h as writes,
        coalesce((input_tokens - n_read - n_written) * input + reads + writes, 0) as inputs,
        coalesce((output_tokens - n_reasoning) * output + n_reasoning * reasoning, 0) as outputs
    from matched
)
select id, run_id, is_simple,
    if(is_priced, ((inputs + outputs) / 1e6 + per_request) * factor, null) as cost_usd,
    if(is_priced, inputs / 1e6 * factor, null) as input_cost_usd,
    if(is_priced, reads / 1e6 * factor, 0) as cache_read_cost_usd,
    if(is_priced, writes / 1e6 * factor, 0) as cache_write_cost_usd,
    priced_as, priced_by, if(is_priced, price_source, null) as price_source,
    if(is_priced, discount, null) as discount
from costs
union all
select c.rowid, run_id, true, coalesce(usd, reported_cost_usd), null, 0, 0, t.priced_as, null,
    case when usd is not null then '{FILE}' when reported_cost_usd is not null then 'emitter' end,
    null
from internal.calls c join tool_rates t using (name) where {{where}} and kind = 'tool'
"""
# A call with no product was stored by an earlier version, and its run is already outdated.
_MARK_OUTDATED = """
create or replace temp table hard as
select run_id, run_start_ns from internal.runs where {where} and (
    run_id in (select run_id from repriced where not is_simple)
    or run_id in (select run_id from internal.outdated where {where} and cause = 'upgrade')
    or run_id in (select run_id from repriced) and (
        depends_on_prices or run_id in (select run_id from internal.outdated where {where})
    )
);
delete from internal.outdated where {where} and run_id in (select run_id from hard);
insert into internal.outdated (run_id, run_start_ns, cause) select *, 'settings' from hard;
delete from repriced where run_id in (select run_id from hard)
"""
_CALL_COLUMNS = (
    *("cost_usd", "input_cost_usd", "cache_read_cost_usd", "cache_write_cost_usd"),
    *("priced_as", "priced_by", "price_source", "discount"),
)
# As in `CostSum`: the known part, which is null if there are calls and none has a price.
_SUMS = """
create or replace temp macro total(usd, priced, unpriced) as
    if(sum(unpriced) > 0 and sum(priced) = 0, null, coalesce(sum(usd), 0));
create or replace temp table costs as
select run_id, turn_id, charge_group, upstream, wasted_by, cost_usd as usd,
    (cost_usd is not null)::int as priced,
    (is_partial or kind = 'model' and cost_usd is null)::int as unpriced,
    (kind = 'model')::int as models, input_cost_usd * carry_share as carry_usd
from internal.calls where {where} and run_id in (select run_id from repriced);

update internal.runs t set cost_usd = s.usd, unpriced_calls = s.unpriced from (
    select run_id, total(usd, priced, unpriced) as usd, sum(unpriced) as unpriced
    from costs group by run_id
) s where {where} and t.run_id = s.run_id;

update internal.turns t set cost_usd = s.usd, unpriced_calls = s.unpriced from (
    select run_id, turn_id, total(usd, priced, unpriced) as usd, sum(unpriced) as unpriced
    from costs group by run_id, turn_id
) s where {where} and t.run_id = s.run_id and t.turn_id is not distinct from s.turn_id;

update internal.findings t set wasted_usd = s.usd from (
    select run_id, wasted_by, total(usd, priced, unpriced) as usd
    from costs where wasted_by is not null group by run_id, wasted_by
) s where {where} and t.run_id = s.run_id and t.rank = s.wasted_by;

update internal.handoffs t
set cost_usd = s.usd, unpriced_calls = s.unpriced, has_cost = s.has_cost from (
    select id, total(usd * share, priced, unpriced) as usd, sum(unpriced) as unpriced,
        sum(priced) > 0 as has_cost
    from (
        select rowid as id, run_id, unnest(charges, recursive := true)
        from internal.handoffs where {where}
    ) join costs using (run_id, charge_group) group by id
) s where {where} and t.rowid = s.id;

update internal.handoffs t set carry_cost_usd = s.usd * carry_share from (
    select run_id, charge_group, sum(carry_usd) as usd
    from costs group by run_id, charge_group having sum(models) > 0
) s where {where} and t.run_id = s.run_id and t.carry_group = s.charge_group;

update internal.handoffs t
set row_downstream_usd = s.usd, row_downstream_unknown = s.usd is null from (
    select h.rowid as id, total(usd, priced, unpriced) as usd
    from internal.handoffs h join costs c on h.run_id = c.run_id and row_bit & upstream <> 0
    where {where} group by id
) s where {where} and t.rowid = s.id
"""


def reprice(db: DuckDBPyConnection, old: CustomPrices | None, new: CustomPrices) -> Iterator[float]:
    """Yield the fraction that is done after each commit. `old` is None if it is not known.

    If this is interrupted, it can be run again with the same prices.
    """
    if old is None or list(old.not_billed) != list(new.not_billed):
        outdated.mark_all(db.begin())
        db.commit()
        return
    days = _prices_by_period(db, _DAY_NS, "true", old, new)
    varying = {product for (product, _), pair in days.items() if any(map(_varies, pair))}
    with registered(db, "hourly", pa.table({"product": pa.array(varying, pa.string())})):
        periods = {key: pair for key, pair in days.items() if key[0] not in varying}
        if varying:
            periods |= _prices_by_period(db, MINUTE_NS, "product in (from hourly)", old, new)
        rates = [row for key, pair in periods.items() for row in _rate_rows(*key, *pair)]
        with (
            registered(db, "rates", pa.Table.from_pylist(rates, _RATES)),
            registered(db, "tool_rates", _tool_rates(db, old, new)),
        ):
            slices = db.execute(_SLICES, [_SLICE_SPANS]).fetchall()
            for done, (first, last) in enumerate(slices, 1):
                _reprice_slice(db, f"run_start_ns between {first} and {last}")
                yield done / len(slices)


def _reprice_slice(db: DuckDBPyConnection, where: str) -> None:
    db.begin()
    db.execute(_NEW_COSTS.format(where=where))
    db.execute(_MARK_OUTDATED.format(where=where))
    assignments = ", ".join(f"{column} = r.{column}" for column in _CALL_COLUMNS)
    db.execute(
        f"update internal.calls c set {assignments} from repriced r where {where} and c.rowid = id"
    )
    db.execute(_SUMS.format(where=where))
    db.commit()


_Found = tuple[Price | None, str | None]  # A price, and the call's host if its seller is unknown.


def _prices_by_period(
    db: DuckDBPyConnection, period_ns: int, where: str, old: CustomPrices, new: CustomPrices
) -> dict[tuple[str, int], tuple[_Found, _Found]]:
    select = f"select distinct product, start_ns // {period_ns} from internal.calls"
    found = {}
    for text, period in db.sql(f"{select} where product is not null and {where}").fetchall():
        product, at_ns = Product(*orjson.loads(text)), period * period_ns
        found[text, period] = price_of(old, product, at_ns), price_of(new, product, at_ns)
    return found


def _varies(found: _Found) -> bool:
    return found[0] is not None and found[0].varies_by_hour


def _rate_rows(product: str, period: int, old: _Found, new: _Found) -> Iterator[dict[str, Any]]:
    """Yield the new rates for each size of input, if the price has changed."""
    price = new[0]
    if old == new and not Product(*orjson.loads(product)).has_iterations:
        return
    row: dict[str, Any] = {"product": product, "period": period}
    row["is_simple"] = _doubted_host(*old) == _doubted_host(*new) and _has_token_rates(
        old[0], price
    )
    if price is None or price.rates is None:
        yield row | {"above": -1, "upto": 2**62}
        return
    row |= {"priced_as": price.model, "priced_by": price.found_by, "price_source": price.source}
    row |= {"discount": price.discount, "factor": price.factor, "is_flat": price.is_flat}
    row["per_request"] = price.rates.per_request
    for above, upto in pairwise([*sorted(price.rates.thresholds()), 2**62]):
        tiers = {name: getattr(price.rates, name) for name in _RATE_NAMES}
        rates = {n: next((r for start, r in t if start <= above), None) for n, t in tiers.items()}
        yield row | rates | {"above": above, "upto": upto}


def _doubted_host(price: Price | None, unknown_host: str | None) -> str | None:
    return unknown_host if price and price.source != FILE else None


def _has_token_rates(*prices: Price | None) -> bool:
    """Whether each price that exists has rates for tokens, and lacks none."""
    return all(p.rates and p.rates.input and not p.missing_rates for p in prices if p)


def _tool_rates(db: DuckDBPyConnection, old: CustomPrices, new: CustomPrices) -> pa.Table:
    rows = []
    if old.tools != new.tools:
        select = "select distinct name from internal.calls where kind = 'tool'"
        for (name,) in db.sql(select).fetchall():
            if (cost := price_tool_call(new, name, None)) != price_tool_call(old, name, None):
                rows.append({"name": name, "usd": cost.usd, "priced_as": cost.name})
    return pa.Table.from_pylist(rows, _TOOL_RATES)

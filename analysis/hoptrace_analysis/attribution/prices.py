"""Gives each call its cost, and notes any doubt. `hoptrace._pricing` finds the price."""

import math
from dataclasses import replace

from hoptrace._pricing.calculator import Cost, price_model_call, price_tool_call
from hoptrace._pricing.custom_prices import FILE, CustomPrices
from hoptrace_analysis.attribution.accounting import unread_caveat
from hoptrace_analysis.dialects import usage
from hoptrace_analysis.model import Call, Caveat, ModelRequest, Run, Step

_NO_CACHE = dict.fromkeys(("cache_read", "cache_write", "cache_write_1h"))
# Emitters round their costs, some to a millionth of a dollar.
_TOLERANCE = {"rel_tol": 0.02, "abs_tol": 2e-6}


def price_calls(run: Run, prices: CustomPrices) -> None:
    run.read_prices = lambda: prices
    for call in run.calls:
        if (request := call.request) is not None:
            cost = price_model_call(prices, request, call.step.start)
            if cost.missing_rates or cost.unknown_host or request.reported_cost_usd:
                _note_doubts(run, call, request, cost, prices)
        else:
            cost = price_tool_call(prices, call.step.label, call.cost_usd)
        call.cost_usd, call.input_cost_usd = cost.usd, cost.input_usd
        call.cache_costs_usd, call.discount = cost.cache_usd, cost.discount
        call.priced_as, call.priced_by, call.price_source = cost.name, cost.found_by, cost.source
    run.depends_on_prices |= bool(run.reported_totals) or any(c.includes for c in run.calls)
    for call in sorted((c for c in run.calls if c.includes), key=lambda c: len(c.includes)):
        if call.price_source == "emitter" and call.cost_usd is not None:
            included_usd = sum(each.cost_usd or 0 for each in call.includes)
            call.cost_usd = max(call.cost_usd - included_usd, 0.0)
    for step, calls in run.reported_totals:
        _check_total(run, step, calls, prices)


def _check_total(run: Run, step: Step, calls: list[Call], prices: CustomPrices) -> None:
    """Note a cost that an emitter gives for several calls, if it is more than theirs."""
    counts = step.counts
    if counts is None or any(c.is_unpriced or c.discount or c.price_source == FILE for c in calls):
        return
    requests = [(call, call.request) for call in calls if call.request]
    usd = sum(call.cost_usd or 0 for call in calls)
    most_usd = sum(
        max(call.cost_usd or 0, request.reported_cost_usd or 0, _plain_usd(call, request, prices))
        for call, request in requests
    )
    reported = counts.reported_cost_usd or 0
    keys = list(filter(prices.is_billed, usage.sources(step.span)))
    if keys and reported > most_usd and not math.isclose(reported, most_usd, **_TOLERANCE):
        if counts.usage.is_reported:  # Its tokens are accounted for, so only the rates differ.
            detail = f"{step.span.name}: ${usd:.6f}, but ${reported:.6f} by {counts.emitter}"
            run.caveats.append(Caveat("price_mismatches", step, detail))
        else:
            calls[0].is_partial = True
            run.caveats.append(unread_caveat(step, keys))


def _plain_usd(call: Call, request: ModelRequest, prices: CustomPrices) -> float:
    """The cost with no cache and no tier. Many emitters know of neither."""
    plain = replace(request, service_tier=None, usage=request.usage._replace(**_NO_CACHE))
    return price_model_call(prices, plain, call.step.start).usd or 0


def _note_doubts(
    run: Run, call: Call, request: ModelRequest, cost: Cost, prices: CustomPrices
) -> None:
    if cost.missing_rates:
        call.is_partial = True
        detail = f"{request.model}: {', '.join(cost.missing_rates)}"
        run.caveats.append(Caveat("missing_rates", call.step, detail))
    if cost.unknown_host:
        run.caveats.append(Caveat("unknown_hosts", call.step, cost.unknown_host))
    # The user's own rates and discounts are meant to differ from the list.
    reported, is_listed = request.reported_cost_usd, cost.source == "genai-prices"
    if (
        reported
        and is_listed
        and not cost.discount
        and not math.isclose(reported, cost.usd or 0, **_TOLERANCE)
        and not math.isclose(reported, _plain_usd(call, request, prices), **_TOLERANCE)
    ):
        detail = f"{request.model}: ${cost.usd:.6f}, but ${reported:.6f} by {request.emitter}"
        run.caveats.append(Caveat("price_mismatches", call.step, detail))

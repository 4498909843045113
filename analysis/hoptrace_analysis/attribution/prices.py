"""Gives each call its cost. `hoptrace._pricing` decides which price applies."""

from hoptrace._pricing.calculator import price_model_call, price_tool_call
from hoptrace._pricing.custom_prices import CustomPrices
from hoptrace_analysis.model import Run


def price_calls(run: Run, prices: CustomPrices) -> None:
    for call in run.calls:
        if call.request is not None:
            cost = price_model_call(prices, call.request, call.step.start)
        else:
            cost = price_tool_call(prices, call.step.label, call.cost_usd)
        call.cost_usd, call.input_cost_usd = cost.usd, cost.input_usd
        call.cache_costs_usd, call.discount = cost.cache_usd, cost.discount
        call.priced_as, call.priced_by, call.price_source = cost.name, cost.found_by, cost.source

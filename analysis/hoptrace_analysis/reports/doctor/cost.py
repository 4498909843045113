"""Checks that every model call is counted once, and priced in full."""

from hoptrace._protocol import semconv
from hoptrace_analysis.reports.doctor.check import Check, select_model_calls, select_repairs


def _select_caveats(kind: str) -> str:
    return f"""
        select detail, 1, run_id, run_start_ns, span_id
        from internal.caveats where kind = '{kind}'
    """


_HAS_USAGE = "input_tokens is not null and output_tokens is not null"
_UNTRACED = """
(run_id, span_id) in (select (run_id, span_id) from internal.caveats where kind = 'untraced_calls')
"""
# Calls in two runs that have one response, or that two emitters report alike at the same time.
_CALLS_IN_TWO_RUNS = """
with billed as (
    from internal.call_keys
    where is_sent and input_tokens > 0 and output_tokens > 0 and (
        length(response_id) >= 24 or (select min(emitter) <> max(emitter) from internal.call_keys)
    )
), compared as (
    select *, lag(billed) over (partition by input_tokens, output_tokens order by start_ns) as other
    from billed
)
select other.emitter || ' and ' || emitter || ', in two runs', 1, run_id, run_start_ns, null
from compared
where other.run_id <> run_id and if(
    response_id is null or other.response_id is null,
    other.emitter <> emitter and start_ns < other.end_ns,
    other.response_id = response_id and length(response_id) >= 24
)
"""
CHECKS = (
    Check(
        "no_model_calls",
        "warning",
        "run",
        "but no model calls in the store, so nothing has a cost",
        "Instrument the model client, or wrap its calls in hoptrace.llm().",
        """
        select name, 1, run_id, run_start_ns, null from internal.runs
        where not exists (from internal.calls where kind = 'model')
        """,
    ),
    Check(
        "no_usage",
        "warning",
        "model call",
        "without token counts, so the cost is unknown",
        'For streamed calls, request usage: stream_options={"include_usage": True} with OpenAI, '
        "or stream_usage=True with LangChain, and read the stream to its end. With Haystack, set "
        "HAYSTACK_CONTENT_TRACING_ENABLED=true. With LiteLLM's callback, set "
        "USE_OTEL_LITELLM_REQUEST_SPAN=true. Inside hoptrace.llm(), call usage() or record().",
        select_model_calls(
            f"cost_usd is null and not (is_total or is_partial or {_HAS_USAGE} or {_UNTRACED})"
        ),
    ),
    Check(
        "untraced_calls",
        "warning",
        "model call",
        "from a client that hoptrace does not trace, so the cost is unknown",
        "Wrap each call in `with hoptrace.llm(model) as call:` and give its response to "
        "call.record(), or turn on an OpenTelemetry instrumentor for that client.",
        _select_caveats("untraced_calls"),
    ),
    Check(
        "unread_counts",
        "warning",
        "span",
        "with a count of tokens or money that hoptrace cannot place, so the cost may be too low",
        "If it is of a model call, put it on that call's span, with the model and under "
        "OpenTelemetry's names, such as gen_ai.usage.input_tokens. If it costs nothing, add "
        '"ATTRIBUTE" = true under [not_billed] in the store\'s prices.toml.',
        _select_caveats("unread_counts"),
    ),
    Check(
        "totals_only",
        "warning",
        "turn",
        "with token totals that its model calls do not add up to, so the cost is unknown",
        "Instrument the model client as well as the framework, or wrap its calls in "
        "hoptrace.llm().",
        select_model_calls("is_total and cost_usd is null and not is_partial", "agent"),
    ),
    Check(
        "missing_rates",
        "warning",
        "model call",
        "billed for something that has no known rate, so the cost is incomplete",
        "Upgrade genai-prices, or give the model's rates under [models] in the store's "
        "prices.toml, such as input_audio or web_search. Past calls are then repriced.",
        _select_caveats("missing_rates"),
    ),
    Check(
        "no_cache_counts",
        "warning",
        "run",
        "with cache token counts dropped by the emitter, so the cost may be too high",
        "Instrument the model client as well as the framework. Each call will still count once.",
        select_repairs("no_cache_counts"),
    ),
    Check(
        "estimated_counts",
        "warning",
        "model call",
        "whose token counts are a tracer's estimate, so the cost may be far too low",
        "Instrument the model client, so that the provider's own counts are recorded.",
        _select_caveats("estimated_counts"),
    ),
    Check(
        "unpriced_models",
        "warning",
        "model call",
        "to a model with no known price",
        'In the store\'s prices.toml, either add "NAME" = "a listed model" under [aliases], or add '
        '"NAME" = { input = 1, output = 2 } (dollars per million tokens) under [models]. Past '
        "calls are then repriced.",
        select_model_calls("cost_usd is null and priced_as is null and not is_total"),
    ),
    Check(
        "price_mismatches",
        "warning",
        "model call",
        "whose emitter gives another cost than hoptrace's, so one of the two is wrong",
        "Compare both with the provider's price. If the emitter is right, upgrade genai-prices or "
        "give the model's rates in the store's prices.toml.",
        _select_caveats("price_mismatches"),
    ),
    Check(
        "possible_double_counts",
        "warning",
        "model call",
        "that may repeat another, so the cost may be too high",
        "If two instrumentations report the same call, turn one off. If the answer came from a "
        "cache, record it without its usage. If they are separate calls, nothing is wrong.",
        f"{_select_caveats('possible_double_counts')} union all ({_CALLS_IN_TWO_RUNS})",
    ),
    Check(
        "untraced_clients",
        "note",
        "model call",
        "from a client that hoptrace does not trace, priced from the HTTP response alone",
        "The cost is complete. To see their prompts and answers, wrap each call in hoptrace.llm(), "
        "or turn on an OpenTelemetry instrumentor for that client.",
        _select_caveats("untraced_clients"),
    ),
    Check(
        "unknown_hosts",
        "note",
        "model call",
        "sent to a host that is not a known seller, and priced as the model's maker would",
        'If the host is a proxy, add "HOST" = "maker" under [hosts] in the store\'s '
        'prices.toml. Otherwise name the seller there, as in "HOST" = "azure" or "self-hosted".',
        _select_caveats("unknown_hosts"),
    ),
    Check(
        "priced_from_totals",
        "note",
        "turn",
        "priced from its totals, and counted as one call, since its calls have no spans",
        "To see each call, instrument the model client as well as the framework.",
        select_model_calls("is_total and cost_usd is not null", "agent"),
    ),
    Check(
        "double_instrumentation",
        "note",
        "model call",
        "reported by more than one instrumentation, and counted once",
        "hoptrace's figures are correct as they are. Turning off the less detailed "
        "instrumentation reduces the number of spans, and stops other tools from counting the "
        "calls twice.",
        select_model_calls(
            f"len(emitters) - list_contains(emitters, '{semconv.REQUEST_SCOPE}')::int > 1",
            "array_to_string(emitters, ' + ')",
        ),
    ),
    Check(
        "emitter_costs",
        "note",
        "model call",
        "with a cost reported by the emitter, which hoptrace cannot verify",
        "To price them from their token counts, add an alias or rates for the model to the "
        "store's prices.toml.",
        select_model_calls("price_source = 'emitter'"),
    ),
)
# The checks that explain why a call is unpriced.
UNPRICED = (
    *("no_usage", "untraced_calls", "unread_counts", "totals_only", "missing_rates"),
    "unpriced_models",
)

"""What the rows of runs, turns and calls have in common."""

from hoptrace_analysis.facts.tables import INT, USD, Row
from hoptrace_analysis.model import Call, CostSum

HANDOFF_BITS = 2**63 - 1  # Those that fit in a column.
UNCOUNTED_COLUMNS = {"calls_without_input": INT, "calls_without_output": INT}
COST_COLUMNS = {"cost_usd": USD, "model_calls": INT, "unpriced_calls": INT}
TOKEN_COLUMNS = dict.fromkeys(
    ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"), INT
)


def totals_of(calls: list[Call]) -> tuple[Row, Row]:
    """Return the columns of cost and tokens, and those of the calls without counts.

    Tokens are sums of the known counts. If there are calls but no count is known, so is the sum.
    """
    cost = CostSum()
    input_tokens: int | None = None
    output_tokens: int | None = None
    model_calls = cache_read = cache_write = no_input = no_output = 0
    is_cache_known = False
    for call in calls:
        cost.add(call)
        if (request := call.request) is None:
            continue
        usage = request.billed_usage
        model_calls += 1
        no_input += request.usage.input is None
        no_output += request.usage.output is None
        is_cache_known |= not request.is_cache_unknown
        if usage.input is not None:
            input_tokens = (input_tokens or 0) + usage.input
        if usage.output is not None:
            output_tokens = (output_tokens or 0) + usage.output
        if usage.is_reported:
            cache_read += usage.cache_read or 0
            cache_write += usage.cache_write or 0
    tokens: Row = input_tokens, output_tokens, None, None
    if not model_calls:
        tokens = 0, 0, 0, 0
    elif is_cache_known and (input_tokens is not None or output_tokens is not None):
        tokens = input_tokens, output_tokens, cache_read, cache_write
    return (cost.usd, model_calls, cost.unpriced, *tokens), (no_input, no_output)

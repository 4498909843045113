"""What `doctor` has checked, and what it could not see."""

from typing import NamedTuple

from hoptrace_analysis.formatting.humanize import plural, truncate
from hoptrace_analysis.model import NO_AGENT
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.scope import Scope

_MIN_CACHED_TOKENS = 1024  # Providers cache no shorter prompt.


class Coverage(NamedTuple):
    runs: int
    checked: list[str]
    not_checked: list[str]


def coverage(query: Query, scope: Scope) -> Coverage:
    """Describe the checks of these runs. With no runs, nothing has been checked."""
    runs, spans, calls, uncached, idle_agents = query(
        f"""
        select count(*), sum(spans)::bigint, sum(model_calls)::bigint, (
            select count(*) from internal.calls
            where {scope.where} and input_tokens >= {_MIN_CACHED_TOKENS}
                and cache_read_tokens is null and cache_write_tokens is null
        ), (
            select list(agent order by agent) from (
                select agent from internal.turns where {scope.where} and agent <> '{NO_AGENT}'
                group by agent having sum(model_calls) = 0
            )
        )
        from internal.runs where {scope.of_runs}
        """,
        scope.parameters,
    ).row(0)
    if not runs:
        return Coverage(0, [], [])
    checked = [
        f"{plural(spans, 'span')}: for losses on the way, dropped attributes, parents and times",
        f"{plural(calls, 'model call')}: for token counts, a price for each, an agent, and copies",
        "other counts of tokens and money: that each repeats or adds up those calls",
        "costs that emitters give: that they agree with hoptrace's",
    ]
    not_checked = ["calls that left no span, and the provider's invoice"]
    if idle_agents:
        names = truncate(", ".join(idle_agents), 200)
        not_checked.append(f"whether these agents, which have no model call, made any: {names}")
    if uncached:
        not_checked.append(
            f"whether {plural(uncached, 'call')} with no cache count used a cache; "
            "all input is priced as uncached"
        )
    return Coverage(runs, checked, not_checked)

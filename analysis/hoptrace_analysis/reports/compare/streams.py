"""Matches an agent's calls in one cohort with those in the other, model by model.

Calls per run that one model lost and another gained have moved. Only the rest are more or fewer
calls. So an extra call to a cheap model is not mistaken for a move to that model.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.compare.cohorts import Cohorts

# Input tokens are uncached ("fresh"), read from the cache, or written to it.
INPUT_KINDS = ("fresh", "read", "written")
_SIZES = ("input", "output")
_BILLINGS = ("tool", "unpriced", "metered", "flat")


class Source(NamedTuple):
    """A model, and how its calls were billed. All tools are one source."""

    billing: str
    model: str


Factors = dict[str, float]
# For each cohort, the sums over an agent's calls to each source.
Usage = tuple[dict[Source, dict[str, Any]], dict[Source, dict[str, Any]]]


@dataclass(frozen=True, slots=True)
class Stream:
    """Calls that went to one source before and to one after, with the factors of their cost."""

    sources: tuple[Source, Source]
    before: Factors
    after: Factors

    @property
    def models(self) -> tuple[str, str]:
        return self.sources[0].model, self.sources[1].model

    @property
    def causes(self) -> dict[str, str]:
        """The part that each factor's change belongs to."""
        billings = {source.billing for source in self.sources}
        if billings == {"tool"}:
            return {"calls": "tools_usd", "fee": "tools_usd"}
        if "unpriced" in billings:
            price = "unpriced_usd"
        elif self.models[0] != self.models[1]:
            price = "model_usd"
        else:
            price = "other_usd" if billings == {"flat"} else "price_usd"
        return {
            "calls": "calls_usd",
            "input": "prompts_usd",
            "output": "outputs_usd",
            **{f"{name}_share": "cache_usd" for name in INPUT_KINDS},
            **{f"{name}_rate": price for name in (*INPUT_KINDS, "output")},
            "fee": price,
        }


def query_usage(query: Query, cohorts: Cohorts) -> dict[str, Usage]:
    """Return the usage of each agent that made a call."""
    # A call that used nothing and cost nothing, such as a refused one, is no part of the bill.
    frame = query(
        f"""
        select agent, is_after, name,
            case when kind = 'tool' then 0 when cost_usd is null or is_partial then 1
                when input_cost_usd > 0 then 2
                when cost_usd <> 0 or input_tokens > 0 or output_tokens > 0 then 3 end as billing,
            count(*) as calls, sum(cost_usd) as usd, sum(input_cost_usd) as input_usd,
            sum(cache_read_cost_usd) as read_usd, sum(cache_write_cost_usd) as written_usd,
            sum(input_tokens)::double as input, sum(output_tokens)::double as output,
            sum(cache_read_tokens)::double as read, sum(cache_write_tokens)::double as written
        from {cohorts.rows("calls")} where kind = 'model' or cost_usd <> 0
        group by all having billing is not null order by agent, billing, name
        """,
        cohorts.parameters,
    )
    usage: dict[str, Usage] = defaultdict(lambda: ({}, {}))
    for row in frame.iter_rows(named=True):
        billing, name = _BILLINGS[row.pop("billing")], row.pop("name")
        source = Source(billing, "" if billing == "tool" else name or "(unknown)")
        sums = usage[row.pop("agent")][row.pop("is_after")].setdefault(source, defaultdict(int))
        for column, value in row.items():
            sums[column] += value or 0
    return dict(usage)


def streams(usage: Usage, runs: tuple[int, int]) -> list[Stream]:
    """Return the streams of one agent, whose costs add up to its cost in each cohort."""
    sources = sorted({*usage[0], *usage[1]})
    before, after = (
        {source: sums[source]["calls"] / count if source in sums else 0 for source in sources}
        for sums, count in zip(usage, runs, strict=True)
    )
    # An agent that appears or vanishes changes only in its number of runs.
    before, after = before if runs[0] else after, after if runs[1] else before
    changes = {s: after[s] - before[s] for s in sources if s.billing != "tool"}
    lost = {source: -change for source, change in changes.items() if change < 0}
    gained = {source: change for source, change in changes.items() if change > 0}
    larger = max(sum(lost.values()), sum(gained.values()))
    result = []
    for old in lost:
        for new in gained:
            moved = lost[old] * gained[new] / larger
            before[old] -= moved
            after[new] -= moved
            result.append(_stream(usage, (old, new), (moved, moved)))
    result += [_stream(usage, (each, each), (before[each], after[each])) for each in sources]
    _match_sizes(result, usage)
    return result


def _stream(usage: Usage, sources: tuple[Source, Source], calls: tuple[float, float]) -> Stream:
    is_metered = all(source.billing == "metered" for source in sources)
    before, after = (
        {"calls": count} | (_call_factors(sums[source], is_metered) if source in sums else {})
        for sums, source, count in zip(usage, sources, calls, strict=True)
    )
    return Stream(sources, before, after)


def _call_factors(sums: dict[str, Any], is_metered: bool) -> Factors:
    """Return the factors of the mean call's cost, omitting any whose denominator is zero."""
    if not is_metered:
        return {"fee": sums["usd"] / sums["calls"]}
    tokens = {name: sums[name] for name in ("read", "written", "output")}
    tokens["fresh"] = sums["input"] - sums["read"] - sums["written"]
    usd = {name: sums[f"{name}_usd"] for name in ("read", "written")}
    usd["fresh"] = sums["input_usd"] - sums["read_usd"] - sums["written_usd"]
    usd["output"] = sums["usd"] - sums["input_usd"]
    factors = {name: sums[name] / sums["calls"] for name in _SIZES}
    if sums["input"]:
        factors |= {f"{name}_share": tokens[name] / sums["input"] for name in INPUT_KINDS}
    rated = [name for name in tokens if tokens[name] and (sums["input"] or name == "output")]
    factors |= {f"{name}_rate": usd[name] / tokens[name] for name in rated}
    # Dollars that no token accounts for can only be per-request fees.
    return factors | {"fee": sum(usd[name] for name in usd if name not in rated) / sums["calls"]}


def _match_sizes(all_streams: list[Stream], usage: Usage) -> None:
    """Share a source's tokens among its streams as they are shared in the other cohort.

    If only the long prompts moved to a new model, then that model's calls show how long they were.
    With the old model's mean in their place, prompts would seem to have changed.
    """
    sides = [(stream.sources, (stream.before, stream.after)) for stream in all_streams]
    for side, other in ((0, 1), (1, 0)):
        for source in usage[side]:
            own = []
            for sources, factors in sides:
                if sources[side] == source and "input" in factors[side]:
                    is_telling = sources[other] not in usage[side] or source not in usage[other]
                    if guide := usage[other].get(sources[other] if is_telling else source):
                        own.append((factors[side], guide))
            calls = sum(factors["calls"] for factors, _ in own)
            for size in _SIZES if len(own) > 1 else ():
                tokens = sum(f["calls"] * guide[size] / guide["calls"] for f, guide in own)
                for each, guide in own if tokens > 0 else ():
                    each[size] *= guide[size] / guide["calls"] * calls / tokens

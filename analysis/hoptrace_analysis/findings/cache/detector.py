"""Makes one finding of an agent's misses that have one cause, unless they cost little."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from hoptrace._pricing.usage import Usage
from hoptrace_analysis.findings.cache import wording
from hoptrace_analysis.findings.cache.misses import (
    Cause,
    Miss,
    Request,
    find_misses,
    may_have_misses,
)
from hoptrace_analysis.findings.cache.rules import CacheRules, rules_for
from hoptrace_analysis.findings.waste import saving_usd
from hoptrace_analysis.formatting.humanize import plural
from hoptrace_analysis.model import Call, Finding, FindingKind, Run, Severity

# A saving counts if it is large, or is more than a little and a fair share of the calls' cost.
_LARGE_USD, _LITTLE_USD, _FAIR_SHARE = 0.10, 0.0005, 0.05
_MIN_UNREAD_WRITES = 3  # One or two may be the first uses of prompts that later runs read.
_SIGNATURES = {
    Cause.PREFIX_CHANGED: "the start of its prompt changes between calls",
    Cause.TOOLS_REORDERED: "its tools change order between calls",
    Cause.EXPIRED: "the gap between its calls outlives the cache",
    Cause.NOT_ASKED: "it never asks for caching",
    Cause.NEVER_READ: "what it writes to the cache is never read",
}


def detect_cache_misses(run: Run) -> Iterator[Finding]:
    for requests, rules, misses in _search(run.calls):
        findings = _by_cause(misses, "") if misses else _unread_writes(run, requests)
        yield from (each for each in findings if _is_worth_fixing(run, each, requests, rules))


def detect_misses_between_runs(run: Run, earlier: list[Run]) -> Iterator[Finding]:
    """A run's first call often finds the cache cold, so this takes more evidence.

    Either the run continues the other's session, or the agent reads nothing from the cache, and
    the prompts show that an earlier run missed it for the same reason.
    """
    run_of = {call: each for each in (*earlier, run) for call in each.calls}
    for requests, rules, misses in _search(sorted(run_of, key=lambda call: call.step.start)):
        own = [each for each in requests if run_of[each.call] is run]
        between = [m for m in misses if run_of[m.request.call] is not run_of[m.earlier.call]]
        habits = {m.cause for m in between if run_of[m.request.call] is not run and m.overlap}
        habits = set() if any(each.read for each in own) else habits - {Cause.EXPIRED}
        sure = [
            miss
            for miss in between
            if run_of[miss.request.call] is run
            and (
                (miss.overlap and miss.cause in habits)
                or (run.session and run.session == run_of[miss.earlier.call].session)
            )
        ]
        for finding in _by_cause(sure, " between runs"):
            finding.evidence = finding.evidence[1:]  # The first is a step of the other run.
            if _is_worth_fixing(run, finding, own, rules):
                yield finding


def _search(calls: list[Call]) -> Iterator[tuple[list[Request], CacheRules, list[Miss]]]:
    for requests in _by_agent_and_model(calls):
        first = requests[0].call.request
        names = (first.model, first.request_model) if first else ()
        # The calls of earlier runs are not priced.
        priced_as = next(filter(None, (each.call.priced_as for each in requests)), None)
        rules = rules_for(*names, priced_as)
        if may_have_misses(requests, rules):
            yield requests, rules, list(find_misses(requests, rules))


def _by_cause(misses: list[Miss], context: str) -> Iterator[Finding]:
    groups: dict[Cause, list[Miss]] = defaultdict(list)
    for miss in misses:
        groups[miss.cause].append(miss)
    return (_finding(each, context) for each in groups.values())


def _by_agent_and_model(calls: list[Call]) -> Iterator[list[Request]]:
    groups: dict[tuple[str | None, ...], list[Request]] = defaultdict(list)
    for call in calls:
        request = call.request
        if request is None or request.is_cache_unknown or call.step.error is not None:
            continue
        usage = request.usage
        if not usage.input or (usage.cache_read is None and not usage.cache_write):
            continue
        # These are not single requests that were sent at the span's time.
        if request.is_total or request.is_replayed or request.is_lookup or request.iterations:
            continue
        if request.service_tier != "batch":
            counts = usage.input, usage.cache_read or 0, usage.cache_write or 0
            key = call.step.turn.agent, request.model, request.provider, request.url
            groups[key].append(Request(call, usage, *counts))
    return (requests for requests in groups.values() if len(requests) > 1)


def _finding(misses: list[Miss], context: str) -> Finding:
    first = misses[0]
    step = first.request.call.step
    tokens = sum(miss.tokens - miss.request.read for miss in misses)
    summary = (
        f"{step.turn.subject} missed the cache{context}: {wording.reason(first)}; "
        f"{plural(len(misses), 'call')} paid again for an estimated {tokens:,} tokens"
    )
    is_change = first.cause in (Cause.PREFIX_CHANGED, Cause.TOOLS_REORDERED)
    return Finding(
        CACHE_MISS,
        step,
        step,
        summary,
        step.start,
        evidence=[first.earlier.call.step, *(miss.request.call.step for miss in misses[1:])],
        changed_from=first.earlier.call.step if is_change else None,
        better_usage=_usage_with_hits(misses),
        signature=_SIGNATURES[first.cause],
    )


def _usage_with_hits(misses: list[Miss]) -> dict[Call, Usage]:
    """The calls' usage had these been hits, with the writes that they would have needed."""
    better: dict[Call, Usage] = {}
    for miss in misses:
        request = miss.request
        written = max(request.written - (miss.tokens - request.read), 0)
        better[request.call] = request.usage._replace(cache_read=miss.tokens, cache_write=written)
    for miss in misses:
        usage = better.get(miss.earlier.call, miss.earlier.usage)
        if miss.is_opt_in and usage.cached < miss.tokens:
            written = miss.tokens - (usage.cache_read or 0)
            better[miss.earlier.call] = usage._replace(cache_write=written)
    return better


def _unread_writes(run: Run, requests: list[Request]) -> Iterator[Finding]:
    """Calls, one after another, that each paid to write a prompt that no call of the run read."""
    writers = [each for each in requests if each.written]
    steps = [each.call.step for each in writers]
    in_turn = 1 + sum(before.end <= after.start for before, after in pairwise(steps))
    if in_turn < _MIN_UNREAD_WRITES:
        return
    model = writers[0].call.request and writers[0].call.request.model
    later = (c.request for c in run.calls if c.request and c.step.start > steps[0].start)
    if any(r.model == model and (r.usage.cache_read or 0) > writers[0].read for r in later):
        return
    summary = (
        f"what {steps[0].turn.subject} wrote to the cache was never read in this run; "
        f"{plural(len(writers), 'call')} paid extra to write "
        f"{sum(each.written for each in writers):,} tokens, and the saving is an estimate"
    )
    better = {each.call: each.usage._replace(cache_write=0) for each in writers}
    first = steps[0]
    yield Finding(
        CACHE_MISS,
        first,
        first,
        summary,
        first.start,
        evidence=steps[1:],
        better_usage=better,
        signature=_SIGNATURES[Cause.NEVER_READ],
    )


def _is_worth_fixing(
    run: Run, finding: Finding, requests: list[Request], rules: CacheRules
) -> bool:
    saving = saving_usd(run, finding.better_usage)
    if saving is None:  # Without a price, only its provider's word shows that it has a cache.
        return rules.is_documented
    spent = sum(each.call.cost_usd or 0 for each in requests)
    return saving >= min(_LARGE_USD, max(_LITTLE_USD, _FAIR_SHARE * spent))


CACHE_MISS = FindingKind(
    name="cache_miss",
    severity=Severity.WASTE,
    title="Cache miss",
    advice="Put what changes, such as the time, last in the prompt, and keep the tools in one "
    "order. Set a cache breakpoint at the end of what repeats, and only there. For long gaps, ask "
    "for a longer lifetime.",
    detector=detect_cache_misses,
    wastes_calls=False,
    is_estimate=True,
)

"""Accounts for the counts that are not on a model call: each is a copy, a total, or reported."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import accumulate, pairwise

from hoptrace._pricing.custom_prices import CustomPrices
from hoptrace._pricing.usage import merge
from hoptrace_analysis.attribution.call_identity import models_agree
from hoptrace_analysis.dialects import shim, usage
from hoptrace_analysis.model import (
    Call,
    Caveat,
    Coverage,
    ModelRequest,
    Repair,
    Role,
    Run,
    Step,
    Turn,
    Usage,
)

# No request to a model is this quick, so such a span only records one.
_INSTANT_NS = 5_000_000
_UNIQUE_ID_CHARS = 24  # Providers' ids are longer than this, and most mocks' are shorter.
_MODEL_NAMESPACES = ("gen_ai.", "llm.", "ai.", "langfuse.", "mlflow.")
_NOTHING = Usage(0, 0)


def account_for_counts(run: Run, prices: CustomPrices) -> None:
    if any(call.step.is_inferred_call and call.span_count == 1 for call in run.calls):
        _drop_repeated_calls(run)
    if len(run.calls) > 1:
        _check_repeated_responses(run)
    if any(step.counts for step in run.steps):
        _complete_calls(run)
        _check_totals(run, prices)
    for call in run.calls:
        call.step.turn.calls.append(call)
    models = [(call, call.request) for call in run.calls if call.request]
    for call, request in models:
        if request.unread and (keys := list(filter(prices.is_billed, request.unexplained()))):
            call.is_partial = True
            run.caveats.append(unread_caveat(call.step, keys))
        if call.step.has_estimated_counts:
            run.caveats.append(Caveat("estimated_counts", call.step, request.model or ""))
        if call.span_count == 1 and (client := shim.untraced_client(call.step)):
            kind = "untraced_calls" if None in request.usage[:2] else "untraced_clients"
            run.caveats.append(Caveat(kind, call.step, f"{client} to {request.model}"))
    if len({call.emitters for call, _ in models}) > 1:
        run.caveats += _possible_double_counts(models)
    if uncounted := [call.step for call, request in models if request.is_cache_unknown]:
        others = f" (nor do {len(uncounted) - 1} more)" if len(uncounted) > 1 else ""
        note = f"has no cache counts{others}; it is priced as uncached, which may be too high"
        run.repairs.append(Repair("no_cache_counts", uncounted[0], note))


def _drop_repeated_calls(run: Run) -> None:
    """Drop the inferred calls that only repeat another call, or the sum of a turn's calls."""
    models = [(call, call.request) for call in run.calls if call.request]
    inferred = {
        c: request for c, request in models if c.step.is_inferred_call and c.span_count == 1
    }
    records = {
        call: request
        for call, request in inferred.items()
        if request.is_quoted or call.step.end - call.step.start < _INSTANT_NS
    }
    declared = _Sums(run, [call for call, _ in models if call not in inferred])
    for call, request in inferred.items():
        if call not in records and declared.explain(request):
            run.caveats.append(Caveat("possible_double_counts", call.step, call.step.span.name))
    sums = _Sums(run, [call for call, _ in models if call not in records])
    ids = {request.response_id for call, request in models if call not in records}
    for call, request in records.items():
        is_known = request.is_quoted and request.response_id and request.response_id in ids
        if is_known or sums.explain(request):
            call.step.role = Role.OTHER
        else:
            sums.add(request.usage)
            ids.add(request.response_id)
    run.calls = [call for call in run.calls if call.step.role is not Role.OTHER or not call.request]


def _check_repeated_responses(run: Run) -> None:
    """A response that comes twice was cached, or is from a mock server that repeats its ids."""
    seen = set()
    for call in run.calls:
        step, request = call.step, call.request
        if request is None or len(request.response_id or "") < _UNIQUE_ID_CHARS:
            continue
        key = request.response_id, request.usage[:2]
        if key in seen and step.has_cache:
            step.role = Role.OTHER
        elif key in seen and not shim.saw_request(step):
            run.caveats.append(Caveat("possible_double_counts", step, f"{step.span.name}, twice"))
        seen.add(key)
    run.calls = [call for call in run.calls if call.step.role is not Role.OTHER or not call.request]


def _complete_calls(run: Run) -> None:
    """Fill in a call's missing counts from the later step that has its response."""
    later = [step for step in run.steps if step.counts and step.coverage is Coverage.LAST_CALL]
    if not later:
        return
    calls = {call.step: call for call in run.calls if call.request}
    last: dict[Turn, Call] = {}
    for step in sorted((*calls, *later), key=lambda step: step.start):
        if step in calls:
            last[step.turn] = calls[step]
            continue
        call, counts = last.pop(step.turn, None), step.counts
        if (
            call
            and call.request
            and counts
            and call.request.usage.output in (None, counts.usage.output)
        ):
            call.request = merge([call.request, counts])


def _check_totals(run: Run, prices: CustomPrices) -> None:
    sums = _Sums(run, run.calls)
    calls_by_step = {call.step: call for call in run.calls if call.request}
    below: dict[Step | None, list[Call]] = defaultdict(list)
    for step in reversed(run.steps):  # Children first.
        calls, counts = below.pop(step, []), step.counts
        if counts and step.role is not Role.COPY and not counts.is_replayed:
            own = [call for call in calls if call.step.turn is step.turn]
            covered = own if step.coverage is Coverage.OWN else calls
            if _is_covered(step, counts, covered):
                if counts.reported_cost_usd and step.coverage is not Coverage.LIFETIME:
                    run.reported_totals.append((step, calls.copy()))
            elif not sums.explain(counts):
                keys = list(filter(prices.is_billed, usage.sources(step.span)))
                if keys and (call := _report(run, step, counts, keys, own, calls)):
                    calls_by_step[step] = call
                    run.calls.append(call)
                    sums.add(counts.usage)
        if step in calls_by_step:
            calls.append(calls_by_step[step])
        if step.parent is not None:
            smaller, larger = sorted((calls, below[step.parent]), key=len)
            larger += smaller
            below[step.parent] = larger
    run.calls.sort(key=lambda call: (call.step.start, call.step.ref))


def _is_covered(step: Step, counts: ModelRequest, calls: list[Call]) -> bool:
    """Whether the calls beneath a span leave nothing of its counts unaccounted for."""
    if not calls:
        return False
    requests = [call.request for call in calls if call.request]
    if counts.reported_cost_usd and all(request.is_total for request in requests):
        return counts.reported_cost_usd <= sum(each.reported_cost_usd or 0 for each in requests)
    # A call with no usage is marked as unknown already.
    if step.coverage is Coverage.LIFETIME or any(None in each.usage[:2] for each in requests):
        return True
    total = _sum(request.billed_usage for request in requests)
    tokens = (total.input or 0) + (total.output or 0)
    return (
        (counts.usage.input or 0) <= (total.input or 0)
        and (counts.usage.output or 0) <= (total.output or 0) + (total.reasoning or 0)
        and all(count <= tokens for count in counts.unread.values())
    )


def _report(
    run: Run, step: Step, counts: ModelRequest, keys: list[str], own: list[Call], calls: list[Call]
) -> Call | None:
    """Return a call that stands for these counts, or else mark one that is near them."""
    is_about_models = (
        step.role is Role.AGENT
        or counts.usage.is_reported
        or any(key.startswith(_MODEL_NAMESPACES) for key in keys)
    )
    only_totals = all(call.request and call.request.is_total for call in calls)
    is_whole = not (own or counts.is_quoted or step.coverage is Coverage.LIFETIME)
    is_own = not calls or step.coverage is Coverage.OWN
    has_figures = counts.usage.is_reported or counts.reported_cost_usd
    if is_about_models and is_whole and has_figures and step.role is not Role.SCORE:
        request = replace(counts, is_total=True, usage=counts.usage.with_cache_included())
        request.usage = request.usage if is_own else Usage()
        request.reported_cost_usd = counts.reported_cost_usd if only_totals else None
        run.repairs.append(Repair("totals_only", step, "has totals, but no model calls of its own"))
        return Call(step, request, includes=tuple(calls))
    in_turn = (call for call in reversed(run.calls) if call.request and call.step.turn is step.turn)
    nearest = own[0] if own else next(in_turn, None)
    if nearest is None and not is_about_models:
        nearest = next((call for call in run.calls if call.request), None)
        if nearest is None and not run.turns:
            return None  # It is not part of a run, as a shop's `order.cost` would not be.
    run.caveats.append(unread_caveat(step, keys))
    if nearest is None:
        unknown = ModelRequest(Usage(), request_model=counts.model, is_total=True)
        return Call(step, unknown, is_partial=True)
    nearest.is_partial = True
    return None


def unread_caveat(step: Step, keys: list[str]) -> Caveat:
    return Caveat("unread_counts", step, f"{', '.join(keys[:3])} on {step.span.name}"[:300])


def _possible_double_counts(models: list[tuple[Call, ModelRequest]]) -> Iterator[Caveat]:
    """Find calls that two emitters report at the same time, with the same counts."""
    by_counts: dict[object, list[tuple[Call, ModelRequest]]] = defaultdict(list)
    for call, request in models:
        if request.usage.input and request.usage.output:
            by_counts[request.usage[:2]].append((call, request))
    for same in by_counts.values():
        for (first, a), (second, b) in pairwise(same):
            is_near = second.step.start <= first.step.end + _INSTANT_NS
            if is_near and set(first.emitters).isdisjoint(second.emitters) and models_agree(a, b):
                names = f"{first.step.span.name} and {second.step.span.name}"
                yield Caveat("possible_double_counts", second.step, names)


def _sum(usages: Iterable[Usage]) -> Usage:
    total = _NOTHING
    for each in usages:
        total = total.plus(each)
    return total


class _Sums:
    """The sums that emitters make of a run's calls: of a span, of a turn, or of all so far."""

    def __init__(self, run: Run, calls: list[Call]) -> None:
        # By output: the input without and with its cached part, which emitters mix in a sum.
        self._inputs: dict[int | None, set[tuple[int, int]]] = defaultdict(set)
        self._figures: set[float] = set()
        self._costs = {c.request.reported_cost_usd for c in calls if c.request}
        self._run, self._calls = run, calls
        self._is_ready = False

    def add(self, usage: Usage) -> None:
        self._figures |= usage.parts_and_sums()
        self._inputs[usage.output].add(((usage.input or 0) - usage.cached, usage.input or 0))

    def explain(self, counts: ModelRequest) -> bool:
        if not self._is_ready:
            self._add_all()
        input, output = counts.usage[:2]
        if input is not None and output is not None:
            return any(low <= input <= high for low, high in self._inputs.get(output, ()))
        figures = [each for each in (*counts.usage, *counts.unread.values()) if each]
        if not figures:
            return counts.reported_cost_usd is not None and counts.reported_cost_usd in self._costs
        return self._figures.issuperset(figures)

    def _add_all(self) -> None:
        self._is_ready = True
        own: dict[Turn, Usage] = defaultdict(lambda: _NOTHING)
        nested: dict[Step, Usage] = defaultdict(lambda: _NOTHING)
        series: dict[str | None, list[Usage]] = defaultdict(list)
        for call in sorted(self._calls, key=lambda call: call.step.end):
            if call.request is not None:
                turn, billed = call.step.turn, call.request.billed_usage
                nested[call.step] = billed
                own[turn] = own[turn].plus(billed)
                series[None].append(billed)
                series[turn.agent].append(billed)
        for step in reversed(self._run.steps):  # Children first.
            if step in nested and step.parent is not None:
                nested[step.parent] = nested[step.parent].plus(nested[step])
        running = (total for usages in series.values() for total in accumulate(usages, Usage.plus))
        for total in (*own.values(), *nested.values(), *running):
            self.add(total)

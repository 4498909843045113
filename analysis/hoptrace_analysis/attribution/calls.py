"""Merges all the spans that report the same model call into one call."""

from collections import defaultdict
from dataclasses import replace

from hoptrace._pricing.usage import merge
from hoptrace._protocol import semconv
from hoptrace_analysis.attribution.call_identity import (
    CallSpan,
    find_matches,
    find_matches_without_usage,
    find_observed_copies,
    models_agree,
)
from hoptrace_analysis.attribution.union_find import DisjointSets
from hoptrace_analysis.content import payloads
from hoptrace_analysis.model import Call, ModelRequest, Role, Run, Step


def merge_calls(run: Run) -> None:
    models = [step for step in run.steps if step.role is Role.MODEL]
    calls = [
        Call(step, None, cost_usd=step.cost_usd) for step in run.steps if step.role is Role.TOOL
    ]
    for copies in _group_copies(run, models):
        call = _merge_copies(copies)
        request = call.request
        if request is None or request.is_replayed or request.is_lookup:
            call.step.role = Role.OTHER
        elif any(request.usage[:2]) or call.step.error is None:  # Otherwise it failed, unbilled.
            calls.append(call)
    run.calls = sorted(calls, key=lambda call: (call.step.start, call.step.ref))
    if run.repairs:  # A copy's parent does not matter, and some emitters never export it.
        run.repairs[:] = (
            repair
            for repair in run.repairs
            if repair.kind != "missing_parent" or repair.step.role is not Role.COPY
        )


def _merge_copies(copies: list[Step]) -> Call:
    if len(copies) == 1 and (request := copies[0].request):
        usage = request.usage.with_cache_included()
        normalized = request if usage is request.usage else replace(request, usage=usage)
        hit_limit = payloads.hit_token_limit(copies[0])
        return Call(copies[0], normalized, 1, hit_limit, emitters=(request.emitter,))
    # The copy in the innermost turn says best which agent made the call.
    originals = [step for step in copies if not (step.request and step.request.is_lookup)]
    primary = max(originals or copies, key=lambda step: (step.turn.depth, step.end - step.start))
    for step in copies:
        if step is not primary:
            step.role = Role.COPY
    spans = [CallSpan(step, step.request) for step in copies if step.request]
    emitters = tuple(sorted({span.request.emitter for span in spans}))
    hit_limit = any(payloads.hit_token_limit(step) for step in copies)
    return Call(primary, _merge_requests(spans), len(copies), hit_limit, emitters=emitters)


def _group_copies(run: Run, models: list[Step]) -> list[list[Step]]:
    """Group model steps by the call that they report. A total of several calls is left out."""
    inner = _inner_models(run) if any(step.children for step in models) else {}
    matches = [
        *find_matches(models),
        *find_matches_without_usage(models),
        *find_observed_copies(models),
    ]
    if not inner and not matches:
        return [[step] for step in models]
    sets = DisjointSets[Step]()
    emitters = {step: {step.request.emitter} for step in models if step.request}

    def join(step: Step, other: Step) -> None:
        step, other = sets.find(step), sets.find(other)
        emitters[other] |= emitters[step]
        sets.join(step, other)

    for match in matches:
        first, second = sets.find(match.first.step), sets.find(match.second.step)
        share_an_emitter = bool(emitters[first] & emitters[second])
        if not match.is_uncertain or (
            not share_an_emitter and _turns_allow_copy(match.first.step, match.second.step)
        ):
            join(first, second)

    totals: set[Step] = set()
    for step in reversed(models):  # Children first.
        billed = [each for each in inner.get(step, ()) if _may_be_billed(each)]
        if not _is_sum_of(step, list({sets.find(each): each for each in billed}.values())):
            billed = [each for each in billed if not _is_another_call(step, each)]
        if any(each in totals for each in billed) or len({sets.find(each) for each in billed}) > 1:
            totals.add(step)
            step.role, step.counts = Role.OTHER, step.request
        elif billed:
            join(step, billed[0])

    groups: dict[Step, list[Step]] = defaultdict(list)
    for step in models:
        if step not in totals:
            groups[sets.find(step)].append(step)
    return list(groups.values())


def _turns_allow_copy(first: Step, second: Step) -> bool:
    """A copy can be in a turn above the call's, or outside all turns, but not in a sibling."""
    outer, inner = sorted((first.turn, second.turn), key=lambda turn: turn.depth)
    while inner.depth > outer.depth and inner.caller is not None:
        inner = inner.caller
    return outer.start_step is None or inner is outer


def _is_sum_of(outer: Step, inner: list[Step]) -> bool:
    usages = [step.request.usage for step in inner if step.request]
    sums = sum(usage.input or 0 for usage in usages), sum(usage.output or 0 for usage in usages)
    return outer.request is not None and outer.request.usage[:2] == sums


def _inner_models(run: Run) -> dict[Step, list[Step]]:
    """For each model step, the nearest model steps under it, stopping at tools and agents."""
    enclosing: dict[Step, Step] = {}
    inner: dict[Step, list[Step]] = defaultdict(list)
    for step in run.steps:
        parent = step.parent
        if parent is None or step.role in (Role.TOOL, Role.AGENT):
            continue
        outer = parent if parent.role is Role.MODEL else enclosing.get(parent)
        if outer is not None:
            enclosing[step] = outer
            if step.role is Role.MODEL:
                inner[outer].append(step)
    return inner


def _may_be_billed(step: Step) -> bool:
    return step.error is None or (step.request is not None and any(step.request.usage[:2]))


def _is_another_call(outer: Step, inner: Step) -> bool:
    """Whether `inner` is a separate call, as when it is made while `outer` is still streaming."""
    a, b = outer.request, inner.request
    if a is None or b is None or not a.usage.is_reported or not b.usage.is_reported:
        return False
    if a.usage[:2] == b.usage[:2]:
        return False
    ids_differ = a.response_id and b.response_id and a.response_id != b.response_id
    return bool(ids_differ) or not models_agree(a, b) or a.emitter == b.emitter == semconv.SCOPE


def _merge_requests(spans: list[CallSpan]) -> ModelRequest:
    """The span closest to the API request wins. The others fill in what it is missing."""
    spans.reverse()  # Of two with equal duration, the child is the closer.
    spans.sort(key=lambda r: (not any(r.request.usage[:2]), r.step.end - r.step.start))
    request = merge([span.request for span in spans])
    request.usage = request.usage.with_cache_included()
    return request

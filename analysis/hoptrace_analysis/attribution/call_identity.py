"""Decides when two spans, in any traces, report the same model call."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from hoptrace._protocol import semconv
from hoptrace_analysis.model import ModelRequest, Step

# The largest gap between two spans of one response. Clocks differ, and some emitters record late.
SAME_RESPONSE_NS = 60 * 10**9
_NESTING_SLACK_NS = 2_000_000
_RECORDING_NS = 50_000_000  # A block this short only records a response, and sends nothing.
# Copies start close together. This limit keeps the search linear when thousands of calls look
# alike.
_MAX_CANDIDATES = 64


class CallSpan(NamedTuple):
    step: Step
    request: ModelRequest


class Match(NamedTuple):
    # Uncertain matches pair spans one to one, so two real calls with equal counts stay two.
    is_uncertain: bool
    distance_ns: int
    first: CallSpan
    second: CallSpan


def find_matches(steps: Iterable[Step]) -> list[Match]:
    """The pairs of steps that may report the same call, most likely first."""
    buckets: dict[object, list[Step]] = defaultdict(list)
    for step in steps:
        if (request := step.request) is not None:
            if request.response_id:
                buckets[request.response_id].append(step)
            if request.usage.input:
                buckets[request.usage[:2]].append(step)
    matches = [
        match
        for bucket in buckets.values()
        if len(bucket) > 1
        for match in _matches_within(
            [CallSpan(step, step.request) for step in bucket if step.request]
        )
    ]
    return sorted(matches, key=lambda m: (*m[:2], m.first.step.ref, m.second.step.ref))


def find_matches_without_usage(steps: list[Step]) -> list[Match]:
    """Pair the steps that have no usage with those of one run that may have it for them.

    That is a later look-up of the response, or another emitter's span that starts within it.
    """
    spans = [CallSpan(step, step.request) for step in steps if step.request]
    if all(span.request.usage.is_reported and not span.request.is_lookup for span in spans):
        return []
    spans.sort(key=lambda span: (span.step.start, span.step.ref))
    matches = []
    originals: dict[str | None, CallSpan] = {}
    for index, span in enumerate(spans):
        step, request = span
        if request.is_lookup:
            if request.response_id and (original := originals.get(request.response_id)):
                matches.append(Match(False, 0, original, span))
            continue
        originals[request.response_id] = span
        if not request.usage.is_reported and step.error is None:
            for other in spans[index + 1 : index + 1 + _MAX_CANDIDATES]:
                if other.step.start > step.end:
                    break
                if other.step.turn is step.turn and _may_complete(request, other.request):
                    matches.append(Match(True, other.step.start - step.start, span, other))
    return sorted(matches, key=lambda match: match[:2])


def find_observed_copies(steps: list[Step]) -> list[Match]:
    """Pair each request that the shim only observed with another span of the same call.

    That is a framework's span around it, or a `hoptrace.llm` block that records it afterwards.
    """
    spans = [CallSpan(step, step.request) for step in steps if step.request]
    if not any(span.request.emitter == semconv.REQUEST_SCOPE for span in spans):
        return []
    spans.sort(key=lambda span: (span.step.start, span.step.ref))
    matches = []
    for index, observed in enumerate(spans):
        step, request = observed
        if request.emitter != semconv.REQUEST_SCOPE or request.is_lookup:
            continue
        for other in spans[max(index - _MAX_CANDIDATES, 0) : index + _MAX_CANDIDATES]:
            if other.request.emitter == semconv.SCOPE:
                is_instant = other.step.end - other.step.start < _RECORDING_NS
                has_same_output = request.usage.output == other.request.usage.output
                is_near = other.step.turn is step.turn and other.step.start >= step.start
                is_copy = is_near and (is_instant or has_same_output)
            else:
                is_around = other.step.start <= step.start <= other.step.end
                is_copy = is_around and not request.usage.is_reported
            if is_copy and _may_complete(request, other.request):
                matches.append(Match(True, abs(other.step.start - step.start), observed, other))
    return sorted(matches, key=lambda match: match[:2])


def _may_complete(bare: ModelRequest, other: ModelRequest) -> bool:
    has_other_id = bare.response_id and other.response_id not in (None, bare.response_id)
    is_foreign = bare.emitter not in (other.emitter, semconv.SCOPE)
    return is_foreign and not has_other_id and models_agree(bare, other)


def _matches_within(bucket: list[CallSpan]) -> Iterator[Match]:
    if len({r.request.emitter for r in bucket}) == 1:
        ids = {r.request.response_id for r in bucket}
        if bucket[0].request.emitter == semconv.SCOPE or len(ids) == len(bucket) or ids == {None}:
            return
    bucket.sort(key=lambda span: (span.step.start, span.step.ref))
    for index, first in enumerate(bucket):
        for second in bucket[index + 1 : index + 1 + _MAX_CANDIDATES]:
            if second.step.start > first.step.end + SAME_RESPONSE_NS:
                break
            if (is_certain := _compare(first, second)) is not None:
                distance = (
                    second.step.start - first.step.start + abs(second.step.end - first.step.end)
                )
                yield Match(not is_certain, distance, first, second)


def _compare(first: CallSpan, second: CallSpan) -> bool | None:
    """True if they are the same call, False if they may be, and None if they are not.

    `first` must be the one that starts first.
    """
    a, b = first.request, second.request
    same_emitter = a.emitter == b.emitter
    if same_emitter and a.emitter == semconv.SCOPE:
        return None
    if a.response_id and b.response_id:
        # Mock servers and caches repeat ids, so an id alone is not enough.
        if a.response_id != b.response_id or _counts_disagree(a, b):
            return None
        if second.step.start < first.step.end or second.step.start == first.step.start:
            return True
        return None if same_emitter else False
    is_nested = (
        second.step.end <= first.step.end + _NESTING_SLACK_NS
        or second.step.start <= first.step.start + _NESTING_SLACK_NS
    )
    return False if is_nested and not same_emitter and models_agree(a, b) else None


def _counts_disagree(a: ModelRequest, b: ModelRequest) -> bool:
    pairs = zip(a.usage[:2], b.usage[:2], strict=True)
    return all(x is not None and y is not None and x != y for x, y in pairs)


def models_agree(a: ModelRequest, b: ModelRequest) -> bool:
    """Whether the names could be the same model's, allowing for a provider prefix or a date."""
    names_a, names_b = _model_names(a), _model_names(b)
    return not names_a or not names_b or any(x in y or y in x for x in names_a for y in names_b)


def _model_names(request: ModelRequest) -> list[str]:
    names = (request.request_model, request.response_model)
    return [name.lower().rpartition("/")[2] for name in names if name]

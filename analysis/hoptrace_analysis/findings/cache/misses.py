"""Finds the calls that read less from the cache than an earlier call had left there, and why.

The provider's counts show that there was a miss. The prompts show only whether it was avoidable.
"""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

from hoptrace._pricing.usage import Usage
from hoptrace_analysis.content import outlines, prompt_notes
from hoptrace_analysis.content.outlines import SYSTEM, TOOLS, Outline, Overlap
from hoptrace_analysis.findings.cache.rules import HOUR_S, MINUTE_S, CacheRules
from hoptrace_analysis.model import Call, Step, Turn

_LOOK_BACK = 8  # An agent may take turns at several conversations.
_MIN_MISSED_TOKENS = 512  # Providers cache in blocks, and the shares of a prompt are not exact.
_MIN_MISSED_SHARE = 0.2
_SHORTEST_LIFETIME_S = 5 * MINUTE_S


class Cause(Enum):
    PREFIX_CHANGED = auto()
    TOOLS_REORDERED = auto()
    EXPIRED = auto()
    NOT_ASKED = auto()
    NEVER_READ = auto()


@dataclass(slots=True, eq=False)
class Request:
    """A model call whose cache counts were reported."""

    call: Call
    usage: Usage
    input: int
    read: int
    written: int
    outline: Outline | None = None
    # The call whose outline describes this prompt's start: itself, or for a hit an earlier one.
    opening: "Request | None" = None
    lasts_an_hour: bool = False

    @property
    def prompt_step(self) -> Step:
        return prompt_notes.prompt_step(self.call.step)


class Miss(NamedTuple):
    cause: Cause
    request: Request
    earlier: Request
    tokens: int  # What it could have read.
    overlap: Overlap | None  # None if the prompts could not be compared.
    lifetime_s: int
    is_opt_in: bool

    @property
    def gap_s(self) -> float:
        return _gap_s(self.earlier, self.request)


class _Reuse(NamedTuple):
    """The tokens of an earlier call's prompt that a later one repeats."""

    anywhere: int
    prefix: int
    earlier: Request
    overlap: Overlap | None


def may_have_misses(requests: list[Request], rules: CacheRules) -> bool:
    """A test of the counts alone, which spares most agents the reading of their prompts."""
    has_writes, largest = any(each.written for each in requests), 0
    for earlier, request in pairwise(requests):
        largest = max(largest, earlier.input)
        # Writes may be wasted even where there was nothing to read.
        least = 0 if has_writes else max(rules.min_tokens, request.read + _MIN_MISSED_TOKENS)
        if largest >= least and _may_have_missed(request, rules):
            return True
    return False


def _may_have_missed(request: Request, rules: CacheRules) -> bool:
    return request.input >= rules.min_tokens and not outlines.is_cache_hit(request.usage)


def find_misses(requests: list[Request], rules: CacheRules) -> Iterator[Miss]:
    """`requests` are one agent's calls of one model, by start time."""
    _read_prompts(requests, rules)
    uses_cache = any(each.read or each.written for each in requests)
    for index, request in enumerate(requests):
        if not _may_have_missed(request, rules):
            continue
        reuse = _best_reuse(requests[max(index - _LOOK_BACK, 0) : index], request)
        if reuse and (miss := _explain(request, reuse, rules, uses_cache)):
            missed = miss.tokens - request.read
            least = max(_MIN_MISSED_TOKENS, _MIN_MISSED_SHARE * miss.tokens)
            if miss.tokens >= rules.min_tokens and missed >= least:
                yield miss


def _read_prompts(requests: list[Request], rules: CacheRules) -> None:
    openings: dict[Turn, Request] = {}
    latest, lasts_an_hour = None, False
    for request in requests:
        turn = request.call.step.turn
        request.outline = outline = prompt_notes.outline_of(request.prompt_step)
        if outline:
            request.opening = openings[turn] = latest = request
        elif request.read:
            request.opening = openings.get(turn, latest)
        if request.written:
            lasts_an_hour = bool(request.usage.cache_write_1h)
        request.lasts_an_hour = rules.is_opt_in and (
            lasts_an_hour or bool(outline and outline.asks_for_hour)
        )


def _best_reuse(before: list[Request], request: Request) -> _Reuse | None:
    """The earlier call that left the most to read. One that was still running left nothing."""
    best = None
    for earlier in reversed(before):
        if earlier.call.step.end > request.call.step.start:
            continue
        if best and best.prefix >= earlier.input:
            continue
        if request.outline and earlier.opening and earlier.opening.outline:
            if request.outline == earlier.outline and not _is_same_size(earlier, request):
                continue  # They differ in something that was not recorded.
            overlap = outlines.overlap(earlier.opening.outline, request.outline)
            reuse = _reuse_by_prompts(earlier, earlier.opening, request, overlap)
            # A little more is no reason to prefer an older call, whose entry may have expired.
            if best is None or reuse.anywhere > best.anywhere * (1 + _MIN_MISSED_SHARE):
                best = reuse
        elif best is None and _continues(earlier, request):
            return _Reuse(earlier.input, earlier.input, earlier, None)
        elif earlier.call.step.turn is request.call.step.turn:
            break
    return best


def _reuse_by_prompts(
    earlier: Request, opening: Request, request: Request, overlap: Overlap
) -> _Reuse:
    anywhere, prefix = overlap.anywhere * opening.input, overlap.prefix * opening.input
    if earlier is not opening and _grew(earlier, request):
        # The messages since the opening have no outline. They are taken to be there if it is.
        added = max(earlier.input - opening.input, 0)
        if overlap.changed is None:
            return _Reuse(earlier.input, earlier.input, earlier, None)
        if opening.outline and request.outline:
            last = opening.outline.sections[-1].digest
            anywhere += added * any(each.digest == last for each in request.outline.sections)
    most = min(earlier.input, request.input)
    return _Reuse(min(round(anywhere), most), min(round(prefix), most), earlier, overlap)


def _is_same_size(earlier: Request, request: Request) -> bool:
    return abs(request.input - earlier.input) <= _MIN_MISSED_TOKENS


def _grew(earlier: Request, request: Request) -> bool:
    return request.input >= earlier.input


def _continues(earlier: Request, request: Request) -> bool:
    """Without prompts: whether the counts and the steps between show one growing conversation."""
    before, step = earlier.call.step, request.call.step
    if not _grew(earlier, request):
        return False
    if before.turn is not step.turn:
        return step.source is not None and before.source is not None
    return (
        step.source is not None
        or outlines.is_cache_hit(earlier.usage)
        or (request.input <= 2 * earlier.input and earlier.written > earlier.input / 2)
        or (request.input > earlier.input and _ran_a_tool(step.turn, before.end, step.start))
    )


def _ran_a_tool(turn: Turn, start: int, end: int) -> bool:
    first = bisect_left(turn.calls, start, key=lambda call: call.step.start)
    calls = turn.calls[first : first + 1]
    return any(call.request is None and call.step.start <= end for call in calls)


def _explain(request: Request, reuse: _Reuse, rules: CacheRules, uses_cache: bool) -> Miss | None:
    anywhere, prefix, earlier, overlap = reuse
    lifetime_s = HOUR_S if earlier.lasts_an_hour else rules.lifetime_s or _SHORTEST_LIFETIME_S
    # An opt-in cache holds only what the earlier call read or wrote.
    held = earlier.read + earlier.written if rules.is_opt_in else earlier.input

    def miss(cause: Cause, tokens: int) -> Miss:
        return Miss(cause, request, earlier, tokens, overlap, lifetime_s, rules.is_opt_in)

    if _gap_s(earlier, request) > lifetime_s:
        return miss(Cause.EXPIRED, min(prefix, held)) if rules.lifetime_s else None
    if overlap and (cause := _change(request, reuse, overlap, rules)):
        return miss(cause, min(anywhere, held) if held >= rules.min_tokens else anywhere)
    if request.written and earlier.written and request.read < min(prefix, held) / 2:
        # Where the prompts were not compared, only a cache that had been working shows a change.
        is_changed = overlap is None and earlier.read > request.read
        return miss(Cause.PREFIX_CHANGED if is_changed else Cause.NEVER_READ, min(prefix, held))
    if not rules.is_opt_in:
        return None  # An automatic cache sometimes misses for reasons that are the provider's own.
    if request.written and overlap is None and request.read < earlier.read / 2:
        return miss(Cause.PREFIX_CHANGED, held)
    is_unmarked = request.usage.cache_write == 0 and request.read >= held
    if uses_cache:  # It marks the start of its prompt, but not the conversation after that.
        is_seen = request.outline is not None and 0 < request.read == held
        return miss(Cause.NOT_ASKED, prefix) if is_unmarked and is_seen else None
    if request.outline:
        return None if request.outline.has_breakpoint else miss(Cause.NOT_ASKED, prefix)
    return miss(Cause.NOT_ASKED, prefix) if is_unmarked else None


def _change(request: Request, reuse: _Reuse, overlap: Overlap, rules: CacheRules) -> Cause | None:
    """The cause, if a change hides what the prompts share. None if they simply differ."""
    opening = reuse.earlier.opening
    if overlap.changed is None or opening is None or opening.outline is None:
        return None
    role = opening.outline.sections[overlap.changed].role
    if role == TOOLS:
        old, new = (list(prompt_notes.tools_of(each.prompt_step)) for each in (opening, request))
        if old != new and sorted(old) == sorted(new):
            return Cause.TOOLS_REORDERED
    hides_much = reuse.anywhere - reuse.prefix >= rules.min_tokens
    is_small_edit = overlap.is_edit and role in (TOOLS, SYSTEM)
    is_mostly_same = reuse.anywhere * 2 > reuse.earlier.input or is_small_edit
    return Cause.PREFIX_CHANGED if is_mostly_same and (hides_much or is_small_edit) else None


def _gap_s(earlier: Request, request: Request) -> float:
    """A lifetime counts from the start of the request that last used the entry."""
    return (request.call.step.start - earlier.call.step.start) / 1e9

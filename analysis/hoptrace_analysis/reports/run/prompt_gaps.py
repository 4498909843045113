"""Recovers the messages that the shim left out of a long prompt, from the calls before it."""

import hashlib
import json
import re
from bisect import bisect_left
from functools import cache
from typing import NamedTuple

from hoptrace._protocol import message_gap, semconv
from hoptrace_analysis.content import chat, payloads
from hoptrace_analysis.content.chat import ChatMessage
from hoptrace_analysis.model import Run, Step
from hoptrace_analysis.model.attributes import text
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.run.prompt_changes import earlier_calls
from hoptrace_analysis.reports.run.whole_spans import restore_prompts

_COMMA = re.compile(r"\s*,\s*")
# The shim's marks for text that it masked or shortened.
_ALTERED = re.compile(r"\[redacted\]|\[cut\]")
_ANCHOR_CHARS = 40
_decode = json.JSONDecoder().raw_decode


class Recovered(NamedTuple):
    messages: list[ChatMessage]
    # With them, the prompt has the digest that the shim took of the original. No digest can confirm
    # a prompt of which a part was masked or shortened.
    is_confirmed: bool


class _Recorded(NamedTuple):
    """The JSON of a prompt's messages. Positions count from the end of its opening."""

    first: int
    messages: list[str]

    @property
    def end(self) -> int:
        return self.first + len(self.messages)


def recover_gap(query: Query, run: Run, step: Step) -> Recovered | None:
    """What earlier calls recorded in the place of this prompt's gap.

    None if they lack any of it, or if the spans show that this call sent something else.
    """
    prompt = _prompt_text(query, step)
    gap = message_gap.PATTERN.search(prompt)
    comma = gap and _COMMA.match(prompt, gap.end())
    if not gap or not comma:
        return None
    opening, rest = prompt[: gap.start()], prompt[gap.end() :]
    count = int(gap["count"])
    kept = _Recorded(count, _items(prompt, comma.end()))
    missing = _extend_back(query, earlier_calls(run, step), opening, kept)[:count]
    if not missing:
        return None
    whole = opening + comma[0].join(missing) + rest
    digest = hashlib.sha256(whole.encode(errors="replace")).hexdigest()[:16]
    is_confirmed = digest == text(step.span.attributes, semconv.INPUT + semconv.DIGEST)
    if not is_confirmed and not _ALTERED.search(whole):
        return None
    messages = chat.parse_prompt(f"[{','.join(missing)}]")
    return Recovered(messages, is_confirmed) if messages else None


def _extend_back(query: Query, calls: list[Step], opening: str, known: _Recorded) -> list[str]:
    """Join earlier prompts to the front of what is known, each where they overlap and agree."""

    @cache
    def recorded(call: Step) -> _Recorded:
        return _after_opening(_prompt_text(query, call), opening)

    while known.first:
        # A loop's prompts grow, so the first that overlaps reaches furthest back.
        index = bisect_left(calls, known.first + 1, key=lambda call: recorded(call).end)
        if index == len(calls):
            return []
        earlier, calls = recorded(calls[index]), calls[:index]
        added = known.first - earlier.first
        overlap = zip(earlier.messages[added:], known.messages, strict=False)
        if added <= 0 or any(old != new for old, new in overlap):
            return []
        known = _Recorded(earlier.first, earlier.messages[:added] + known.messages)
    return known.messages


def _after_opening(prompt: str, opening: str) -> _Recorded:
    if gap := message_gap.PATTERN.search(prompt):
        comma = _COMMA.match(prompt, gap.end())
        return _Recorded(int(gap["count"]), _items(prompt, comma.end()) if comma else [])
    # What comes before the messages, such as the model's name, may differ between calls.
    for anchor in (opening, opening[-_ANCHOR_CHARS:]):
        if (start := prompt.find(anchor)) >= 0:
            return _Recorded(0, _items(prompt, start + len(anchor)))
    return _Recorded(0, [])


def _items(document: str, position: int) -> list[str]:
    """The text of each item of a JSON list, from this position to the list's end."""
    items = []
    while True:
        try:
            end = _decode(document, position)[1]
        except (ValueError, RecursionError):
            return []
        items.append(document[position:end])
        if not (comma := _COMMA.match(document, end)):
            return items
        position = comma.end()


def _prompt_text(query: Query, step: Step) -> str:
    restore_prompts(query, [step])
    return payloads.input_of(step).text or ""

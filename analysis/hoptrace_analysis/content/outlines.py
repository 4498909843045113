"""A prompt's outline: digests of its sections, in the order in which a provider caches them.

Two outlines show where two prompts part, and how much they share after that, without their text.
"""

import re
import struct
from collections.abc import Mapping, Sequence
from functools import lru_cache
from operator import eq
from typing import Any, NamedTuple
from zlib import crc32

import orjson

from hoptrace._pricing import conventions
from hoptrace._pricing.usage import Usage
from hoptrace_analysis.content import call_messages, payloads, tools
from hoptrace_analysis.content.message_formats import Part
from hoptrace_analysis.model import Step

TOOLS, SYSTEM = "tools", "system"
_HIT_SHARE = 0.8
_MIN_CHARS = 24  # Less is a placeholder, such as `__REDACTED__`, which hides what differs.
_MAX_SECTIONS = 200
_DETAILED_SECTIONS = 4
_MAX_BLOCKS = 64
_DIGEST = re.compile("....")  # Of a block: 16 bits, in hex.
_HEAD_CHARS = 160
# Quotes in a JSON string are escaped, so these never match a message's own words.
_BREAKPOINT = re.compile(r'"(?:cache_control|cacheControl|cachePoint)":\s*(\{[^{}]*\})')


class Section(NamedTuple):
    """The tools, or one message. Only the first few sections have blocks."""

    role: str
    chars: int
    digest: int
    forwards: str = ""  # The digests of its blocks, counted from its start.
    backwards: str = ""  # Those counted from its end, which an edit before them does not move.
    head: str = ""  # The start of a system prompt.


class Outline(NamedTuple):
    sections: list[Section]
    chars: int  # Of all sections, with those that are not listed.
    has_breakpoint: bool  # The request asks for caching.
    asks_for_hour: bool


class Overlap(NamedTuple):
    """What a later prompt has of an earlier one, as shares of the earlier one."""

    prefix: float
    anywhere: float
    changed: int | None = None  # The index of the first section that differs.
    offset: int = 0  # That section is the same up to here, at least.
    is_edit: bool = False  # Most of that section is still there.


def is_cache_hit(usage: Usage) -> bool:
    return (usage.cache_read or 0) >= _HIT_SHARE * (usage.input or 1)


def outline_of(call: Step, recorded: str | None, others: Mapping[str, Any]) -> Outline | None:
    """None if no prompt was recorded, or if the call's counts leave no miss to explain.

    Most calls of a loop are cache hits, and reading their prompts would slow ingestion. A hit
    begins as an earlier prompt did, so the outline of a conversation's first call stands for it.
    `others` are the call's attributes, which need not include its prompt.
    """
    attributes = call.span.attributes
    if recorded is None and call_messages.ADK_REQUEST not in attributes:
        return None
    if b"ache" not in orjson.dumps(others, default=str):  # Far quicker than reading the counts.
        return None
    usage = conventions.read_model_call(others, call.span.scope, (), orjson.loads).usage
    if usage.cache_read is None and usage.cache_write is None:
        return None
    if is_cache_hit(usage) and '"assistant"' in (recorded or ""):
        return None
    texts = sections_of(call)
    if sum(map(len, {text for role, text in texts if role != TOOLS})) < _MIN_CHARS:
        return None
    sections = [
        _detailed(role, text) if index < _DETAILED_SECTIONS else _brief(role, text)
        for index, (role, text) in enumerate(texts[:_MAX_SECTIONS])
    ]
    marks = _BREAKPOINT.findall(f"{recorded}{attributes.get('llm.invocation_parameters')}")
    chars = sum(len(text) for _, text in texts)
    return Outline(sections, chars, bool(marks), any('"1h"' in mark for mark in marks))


def sections_of(call: Step) -> list[tuple[str, str]]:
    """The role and text of each section. Breakpoints are left out: moving one changes nothing."""
    messages = [
        (
            SYSTEM if message.role == "developer" else message.role,
            "\n".join(_without_breakpoints(part) for part in message.parts),
        )
        for message in call_messages.prompt(call)
    ]
    if not messages and (text := payloads.input_of(call).text):
        messages = [("user", text)]
    definitions = _strip(tools.definitions_text(call))
    return [(TOOLS, definitions), *messages] if messages and definitions else messages


def decode(stored: Any) -> Outline | None:
    """Read an outline back from JSON. A sender may have written anything in its place."""
    try:
        sections, chars, has_breakpoint, asks_for_hour = stored
        return Outline(
            [Section(str(r), int(n), int(d), *map(str, rest)) for r, n, d, *rest in sections],
            int(chars),
            bool(has_breakpoint),
            bool(asks_for_hour),
        )
    except (TypeError, ValueError):
        return None


def encode(outline: Outline) -> list[Any]:
    return [[each[: 6 if each.forwards else 3] for each in outline.sections], *outline[1:]]


def overlap(earlier: Outline, later: Outline) -> Overlap:
    old, new = earlier.sections, later.sections
    index = next((i for i, each in enumerate(old) if i >= len(new) or each[:3] != new[i][:3]), None)
    if index is None:
        return Overlap(1.0, 1.0)
    digests = {each.digest for each in new[index:]}
    shared = [
        (0, each.chars) if each.digest in digests else _shared_chars(each, new[i : i + 1])
        for i, each in enumerate(old[index:], index)
    ]
    is_moved = old[index].digest in digests
    offset, kept = _shared_chars(old[index], new[index : index + 1]) if is_moved else shared[0]
    before, total = sum(each.chars for each in old[:index]), earlier.chars or 1
    listed = sum(each.chars for each in old) or 1
    anywhere = (before + sum(chars for _, chars in shared)) / listed
    return Overlap((before + offset) / total, anywhere, index, offset, kept * 2 > old[index].chars)


def _shared_chars(old: Section, counterpart: list[Section]) -> tuple[int, int]:
    """How many of a section's characters another has at its start, and in all."""
    new = counterpart[0] if counterpart else None
    size = _block_size(old.chars)
    if new is None or new.role != old.role or _block_size(new.chars) != size:
        return 0, 0
    forwards, backwards = _agree(old.forwards, new.forwards), _agree(old.backwards, new.backwards)
    start, end = ([*each, False].index(False) for each in (forwards, backwards))
    blocks = max(start + end, sum(forwards), sum(backwards))
    return min(start * size, old.chars), min(blocks * size, old.chars, new.chars)


def _agree(old: str, new: str) -> list[bool]:
    return list(map(eq, _DIGEST.findall(old), _DIGEST.findall(new)))


def _block_size(chars: int) -> int:
    """It has few values, so that two texts of nearly one length nearly always have the same."""
    size = 5
    while size * _MAX_BLOCKS < chars:
        size *= 3
    return size


def _brief(role: str, text: str) -> Section:
    return Section(role, len(text), crc32(text.encode(errors="replace")))


def _detailed(role: str, text: str) -> Section:
    return _repeated(role, text) if role in (TOOLS, SYSTEM) else _with_blocks(role, text)


def _with_blocks(role: str, text: str) -> Section:
    size = _block_size(len(text))
    count, rest = divmod(len(text), size)
    forwards = _digests(_blocks(text, size, count))
    backwards = _digests(_blocks(text[rest:], size, count)[::-1])
    head = text[:_HEAD_CHARS] if role == SYSTEM else ""
    return Section(*_brief(role, text)[:3], forwards, backwards, head)


def _blocks(text: str, size: int, count: int) -> Sequence[bytes]:
    """The text's first `count` blocks of `size` characters."""
    if text.isascii():  # A character is then a byte, and `struct` cuts bytes five times faster.
        return struct.unpack_from(f"{size}s" * count, text.encode())
    return [text[n * size : (n + 1) * size].encode(errors="replace") for n in range(count)]


def _digests(blocks: Sequence[bytes]) -> str:
    checksums = struct.pack(f">{len(blocks)}I", *map(crc32, blocks))
    return memoryview(checksums).cast("H")[1::2].hex()  # The low half of each.


_repeated = lru_cache(maxsize=64)(_with_blocks)


def _without_breakpoints(part: Part) -> str:
    if part.name == "data":
        return _strip(part.text)
    return f"{part.name} {part.text}" if part.kind == "call" else part.text


def _strip(text: str) -> str:
    if "cache" not in text:
        return text
    return re.sub(rf",?\s*\{{{_BREAKPOINT.pattern}\}}|,?\s*{_BREAKPOINT.pattern}", "", text)

"""Masks a prompt and cuts it to size, one message at a time.

An agent sends its whole history with each call. Treating each message singly keeps the newest,
gives a message the same text in every call, and means that it is masked only once.
"""

import json
import re
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from hoptrace._capture import message_cache
from hoptrace._capture.conversation import Conversation, separators_of, split
from hoptrace._capture.redact import redact
from hoptrace._capture.serialize import MAX_CHARS, encodable, encode_json
from hoptrace._capture.shorten import CUT, cut_middle, cut_strings, shorten
from hoptrace._protocol import message_gap
from hoptrace._settings import MASK

MAX_PROMPT_CHARS = 1_000_000
# For all that is around the messages, such as the tools and Anthropic's system prompt.
_MAX_FRAME_CHARS = 4 * MAX_CHARS
# Redaction reads this many times as much of a text as is kept, so that it sees what gives a secret
# away even if that is then cut.
_READ_FACTOR = 4
_GAP_CHARS = 100
# A system prompt is looked for among this many messages. They and the newest always fit.
_MAX_OPENING = 16
_SYSTEM_ROLE = re.compile(r'"(?:system|developer|system-prompt|SystemMessage)"', re.IGNORECASE)
_ROLE = re.compile(r'"role":\s*"(\w{1,20})"')


class Masked(NamedTuple):
    text: str
    is_cut: bool


class _WithheldError(Exception):
    """A redaction rule failed, or replaced all the text that it was given."""


def mask_prompt(text: str, conversation: Conversation | None = None) -> Masked:
    """Mask a prompt and cut it to size. Pass its `conversation` if that is already known."""
    conversation = conversation or split(text)
    if not conversation or conversation.has_secret_pair():
        return _mask(text, MAX_CHARS)
    frame = _cached(_mask, conversation.frame, _MAX_FRAME_CHARS)
    try:
        messages, is_cut = _fit(conversation, MAX_PROMPT_CHARS - len(frame.text))
    except _WithheldError as error:
        return Masked(str(error), False)  # What the rule meant to hide may be in any message.
    kept = conversation._replace(frame=frame.text, messages=messages)
    return Masked(kept.text(), is_cut or frame.is_cut)


def mask_repeated(text: str) -> str:
    """Mask and cut a part of a prompt that has an attribute of its own."""
    return _cached(_mask, text, MAX_CHARS).text


def _fit(conversation: Conversation, room: int) -> tuple[list[str], bool]:
    """Mask the messages, and leave out the middle if they do not fit. Also say if any was cut."""
    _, key, messages, separator = conversation

    def mask(text: str) -> Masked:
        masked = _cached(_mask_message, text, key, separator)
        if '"' not in masked.text and '"' in text:
            raise _WithheldError(masked.text)
        return masked

    # The opening is the system prompt and the message after it, which states the task.
    system = [n for n, text in enumerate(messages[:_MAX_OPENING]) if _SYSTEM_ROLE.search(text)]
    opening = [mask(text) for text in messages[: max(system, default=-1) + 2]]
    room -= _GAP_CHARS + sum(len(each.text) + len(separator) for each in opening)
    newest: deque[Masked] = deque()
    for text in reversed(messages[len(opening) :]):
        masked = mask(text)
        if (room := room - len(masked.text) - len(separator)) < 0:
            break
        newest.appendleft(masked)
    if count := len(messages) - len(opening) - len(newest):
        opening.append(Masked(message_gap.message(count, '"parts"' in messages[0]), True))
    kept = [*opening, *newest]
    return [each.text for each in kept], any(each.is_cut for each in kept)


def _cached(mask: Callable[..., Masked], *arguments: object) -> Masked:
    cache, key = message_cache.current(), (mask, *arguments)
    masked: Masked | None = cache.get(key)
    if masked is None:
        masked = mask(*arguments)
        if masked.text != MASK:  # A rule that failed may work the next time.
            cache.put(key, masked)
    return masked


def _mask_message(text: str, key: str | None, separator: str) -> Masked:
    # A rule is given the message in a prompt of its own, so that one which parses prompts works.
    start, end = (f'{{"{key}":{separator[1:]}[', "]}") if key else ("[", "]")
    masked, is_cut = _mask(start + text + end, MAX_CHARS)
    if masked == start + text + end:
        return Masked(text, False)  # One copy serves as the cache's key and its value.
    if '"' not in masked and '"' in text:
        return Masked(masked, is_cut)
    if conversation := split(masked):
        return Masked(separator.join(conversation.messages), is_cut)
    # A mask took a quote or a bracket with it. As a string, the message leaves the prompt valid.
    role = _ROLE.search(masked)
    content = masked.removeprefix(start).removesuffix(end)
    message = {"role": role[1] if role else "unknown", "content": content}
    shorter = shorten(message, MAX_CHARS)
    return Masked(encode_json(shorter), is_cut or shorter is not message)


def _mask(text: str, limit: int) -> Masked:
    """Mask text and cut it to `limit` characters. JSON stays valid, unless a mask breaks it."""
    read = text
    if len(text) > (max_read := _READ_FACTOR * limit):
        try:
            value = cut_strings(json.loads(text), max_read)
            read = json.dumps(value, ensure_ascii=False, separators=separators_of(text))
        except (ValueError, RecursionError):
            read = cut_middle(text, max_read)
    masked = encodable(redact(read))
    if len(masked) <= limit:
        return Masked(masked, read is not text and CUT in read)
    try:
        shorter = shorten(value := json.loads(masked), limit)
        return Masked(encodable(encode_json(shorter)), shorter is not value)
    except (ValueError, RecursionError):
        return Masked(cut_middle(masked, limit), True)

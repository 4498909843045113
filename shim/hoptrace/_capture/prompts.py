"""Captures the prompt given to `hoptrace.llm`, and serialises each of its messages only once."""

from collections import deque
from typing import Any

from hoptrace import _settings
from hoptrace._capture import message_cache
from hoptrace._capture.conversation import LIST_KEYS, Conversation, split
from hoptrace._capture.mask_prompt import mask_prompt
from hoptrace._capture.serialize import capture, digest_of_bytes, serialize_whole
from hoptrace._protocol import semconv


def capture_prompt(prompt: object) -> dict[str, Any]:
    """Return the span attributes that describe a prompt: its text, size and digest."""
    conversation, is_incomplete = _serialize_messages(prompt)
    if conversation:
        text = conversation.text()
    elif type(prompt) is str:
        text = prompt
    else:
        text, is_incomplete = serialize_whole(prompt)
        if not (conversation := split(text)):
            return capture(semconv.INPUT, prompt)
    data = text.encode(errors="replace")
    attributes: dict[str, Any] = {semconv.INPUT + semconv.DIGEST: digest_of_bytes(data)}
    if not is_incomplete:
        attributes[semconv.INPUT + semconv.SIZE] = len(data)
    if _settings.current.capture_content:
        attributes[semconv.INPUT], is_cut = mask_prompt(text, conversation)
        if is_cut or is_incomplete:
            attributes[semconv.INPUT + semconv.TRUNCATED] = True
    return attributes


def _serialize_messages(prompt: object) -> tuple[Conversation | None, bool]:
    """Serialise a list of messages, or a request with one. Also say if any part was skipped."""
    key, messages, frame = None, prompt, ("[]", False)
    if type(prompt) is dict:
        key = next((key for key in LIST_KEYS if type(prompt.get(key)) is list), None)
        if key:
            messages, frame = prompt[key], serialize_whole(prompt | {key: []})
    if not isinstance(messages, list | tuple | deque) or not messages:
        return None, False
    if isinstance(messages[0], int):  # Tokens.
        return None, False
    cache = message_cache.current()
    results = [_serialize_message(message, cache) for message in tuple(messages)]
    is_incomplete = frame[1] or any(result[1] for result in results)
    return Conversation(frame[0], key, [result[0] for result in results]), is_incomplete


def _serialize_message(message: object, cache: message_cache.Cache) -> tuple[str, bool]:
    key = message_cache.fingerprint(message)
    result: tuple[str, bool] | None = cache.get(key)
    if result is None:
        result = serialize_whole(message)
        # Another thread may have edited the message since its fingerprint was taken.
        if key and key == message_cache.fingerprint(message):
            cache.put(key, result)
    return result

"""Lays a payload out as lines of plain text: messages as chat, and other data as fields."""

from collections.abc import Iterable, Iterator
from typing import Any

from hoptrace_analysis.content import chat, decoding
from hoptrace_analysis.content.message_formats import as_text
from hoptrace_analysis.formatting.humanize import plural

_INDENT = "  "
_MAX_INLINE_CHARS = 100
_MAX_DEPTH = 20


def of_text(text: str) -> str:
    """Prose and short, plain JSON stay as they are."""
    return "\n".join(_text_lines(text, 0))


def of_chat(conversation: Iterable[chat.ChatMessage]) -> str:
    return "\n".join(_chat_lines(conversation, 0))


def of_parts(message: chat.ChatMessage) -> str:
    """A message without its speaker."""
    return "\n".join(line for part in message.parts for line in _part_lines(part, 0))


def _text_lines(text: str, depth: int) -> list[str]:
    value = decoding.parse(text) if depth < _MAX_DEPTH else None
    if isinstance(value, str) and "\\" in text:
        return _text_lines(value, depth + 1)
    if isinstance(value, list | dict) and _is_inline(text) and _is_plain(value):
        return text.splitlines()
    if not isinstance(value, list | dict):
        lines = text.splitlines()
        if len(lines) < 2 or '{"' not in text:
            return lines
        return [each for line in lines for each in _line_of_prose(line, depth)]
    return list(_value_lines(value, depth + 1))


def _line_of_prose(line: str, depth: int) -> list[str]:
    """A tool may print JSON on a line of its own, between other lines."""
    is_escaped = line.startswith(('{"', '[{"')) and "\\" in line
    return _text_lines(line, depth + 1) if is_escaped else [line]


def _is_inline(json: str) -> bool:
    return len(json) <= _MAX_INLINE_CHARS and "\\" not in json and "=" not in json


def _is_plain(value: Any) -> bool:
    """Whether there is no message in it."""
    if not isinstance(value, list | dict):
        return True
    items = value.values() if isinstance(value, dict) else value
    return not chat.messages(value) and all(map(_is_plain, items))


def _value_lines(value: Any, depth: int) -> Iterator[str]:
    if isinstance(value, str):
        yield from _text_lines(value, depth) or ['""']
    elif not isinstance(value, list | dict) or not value or depth >= _MAX_DEPTH:
        yield "null" if value is None else as_text(value)
    elif conversation := chat.messages(value):
        yield from _chat_lines(conversation, depth + 1)
    elif isinstance(value, dict):
        for name, item in value.items():
            is_nested = isinstance(item, list | dict) and bool(item)
            yield from _labelled(f"{name}:", list(_value_lines(item, depth + 1)), is_nested)
    else:
        for item in value:
            first, *rest = _value_lines(item, depth + 1)
            yield from (f"- {first}", *_indented(rest))


def _chat_lines(conversation: Iterable[chat.ChatMessage], depth: int) -> Iterator[str]:
    for message in conversation:
        if message.left_out:
            count = plural(message.left_out, "message")
            yield f"[{count} left out here: the prompt was too long to record]"
        elif message.role == chat.GAP_ROLE:
            yield f"[{message.text}]"
        else:
            lines = [line for part in message.parts for line in _part_lines(part, depth)]
            yield from _labelled(f"{message.speaker}:", lines or ["(empty)"])


def _part_lines(part: chat.Part, depth: int) -> list[str]:
    lines = _text_lines(part.text.strip("\n"), depth)
    if part.kind == "call":
        return _labelled(f"calls {part.name}", [] if lines == ["{}"] else lines)
    return (
        _labelled(f"result of {part.name}:", lines)
        if part.kind == "result" and part.name
        else lines
    )


def _labelled(label: str, lines: list[str], is_nested: bool = False) -> list[str]:
    if len(lines) == 1 and not is_nested:
        return [f"{label} {lines[0]}"]
    return [label, *_indented(lines)]


def _indented(lines: Iterable[str]) -> list[str]:
    return [line and _INDENT + line for line in lines]

"""Reads chat messages and their parts, in any provider's format."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import orjson

from hoptrace._protocol import message_gap
from hoptrace_analysis.model.attributes import dig, parse_json, parse_object

GAP_ROLE = "not recorded"  # The role of a note on what a recorded prompt lacks.
ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "tool-response": "tool"}
_LANGCHAIN_TYPES = ("human", "ai", "system", "tool")
# Where requests and responses keep their messages, and where requests keep the system prompt.
_MESSAGE_LIST_KEYS = (
    "messages",
    "contents",
    "choices",
    "candidates",
    "generations",
    "replies",
    "output",
    "input",
)
_CALL_KEYS = ("function", "function_call", "functionCall", "toolUse", "tool_call")
_CALL_TYPES = ("tool_call", "tool-call", "tool_use", "function_call")
_RESULT_KEYS = ("function_response", "functionResponse", "toolResult", "tool_call_result")
_RESULT_TYPES = ("tool_call_response", "tool_result", "tool-result", "function_call_output")
_NAME_KEYS = ("name", "toolName", "tool_name")
# Some emitters record a request or a response only as a Python repr.
_REPR = re.compile(r"\W{0,2}[A-Z]\w+\((?:\s|\\n)*\w+=")
TOO_DEEP = "(nested too deeply to show)"
_MAX_DEPTH = 8
Parser = Callable[[Any], Any]


class Part(NamedTuple):
    kind: str  # "text", or a tool's "call" or "result".
    text: str
    name: str | None = None


class ChatMessage(NamedTuple):
    role: str
    parts: list[Part]
    name: str | None = None  # The speaker, if the message names one.

    @property
    def left_out(self) -> int:
        """If this marks a gap, how many messages the shim left out there."""
        is_gap = self.role == message_gap.ROLE and self.parts
        match = message_gap.TEXT.fullmatch(self.parts[0].text) if is_gap else None
        return int(match["count"]) if match else 0

    @property
    def speaker(self) -> str:
        """Its role, after its speaker's name if it has one."""
        return f"{self.name} ({self.role})" if self.name else self.role

    @property
    def text(self) -> str:
        """What it says, without its calls."""
        return "\n".join(part.text for part in self.parts if part.kind != "call")


def messages(value: object) -> list[ChatMessage]:
    """Read a message or a list of messages, as in a graph's state. Anything else gives []."""
    if isinstance(value, dict) and value.get("type") in _LANGCHAIN_TYPES and "data" in value:
        value = [value]
    if not isinstance(value, list):
        return []
    groups = [_messages(item, "user") for item in value]
    are_all_messages = all(group and all(message.parts for message in group) for group in groups)
    return [message for group in groups for message in group] if are_all_messages else []


def conversation(value: object, role: str, parse: Parser = parse_json) -> list[ChatMessage]:
    """Read a request or a response. Plain text is one message, with this role."""
    document = parse(value)
    if isinstance(document, list | dict):
        return _messages(document, role)
    is_text = isinstance(value, str) and value and not _REPR.match(value)
    return [ChatMessage(role, [Part("text", str(value))])] if is_text else []


def _messages(value: Any, role: str, depth: int = 0) -> list[ChatMessage]:
    if isinstance(value, list) and depth < _MAX_DEPTH:
        found = []
        for item in value:
            found += _messages(item, role, depth + 1)
        return found
    if not isinstance(value, dict) or depth >= _MAX_DEPTH:
        return []
    if message := _usual_message(value):
        return [message]
    kind = value.get("type")
    if speaker := value.get("role") or (kind if kind in _LANGCHAIN_TYPES else None):
        value = value if "content" in value else parse_object(value.get("data")) or value
        body = first_present(value, ("parts", "content"))
        parts = [*parts_in(body), *parts_in(value.get("tool_calls"))]
        is_result = bool(parts) and all(part.kind == "result" for part in parts)
        role = "tool" if is_result else ROLES.get(str(speaker), str(speaker))
        return [ChatMessage(role, parts, speaker_of(value))]
    if kind in _RESULT_TYPES or _is_call(value):
        role = "tool" if kind in _RESULT_TYPES else "assistant"
        return [ChatMessage(role, list(parts_in(value)))]
    inner = first_present(value, ("message", *_MESSAGE_LIST_KEYS, "kwargs", "content"))
    if not isinstance(inner, str):
        return _messages(inner, role, depth + 1)
    # A request may have plain text for its input.
    return [ChatMessage(role, [Part("text", inner)])] if "model" in value else []


def speaker_of(message: dict[str, Any]) -> str | None:
    name = message.get("name")
    return name if name and isinstance(name, str) and name != message.get("role") else None


def _is_call(value: dict[str, Any]) -> bool:
    is_typed = value.get("type") in _CALL_TYPES or "toolCallId" in value
    return is_typed or dig(value, "function", "arguments") is not None


def _usual_message(value: dict[str, Any]) -> ChatMessage | None:
    """Read the forms that nearly all messages have, several times faster than the general way."""
    role, body = value.get("role"), value.get("parts") or value.get("content")
    if not isinstance(role, str) or "tool_calls" in value:
        return None
    if isinstance(body, str) and body and not body.startswith("[{"):
        return ChatMessage(ROLES.get(role, role), [Part("text", body)], speaker_of(value))
    if not isinstance(body, list):
        return None
    parts = []
    for part in body:
        kind = part.get("type") if isinstance(part, dict) else None
        if kind == "text" and isinstance(text := part.get("content"), str):
            parts.append(Part("text", text))
        elif kind == "tool_call" and "arguments" in part and isinstance(part.get("name"), str):
            parts.append(Part("call", as_text(part["arguments"]), part["name"]))
        elif role == "tool" and isinstance(text := dig(part, "response"), str):
            parts.append(Part("result", text, as_text(part.get("name"))))
        else:
            return None
    return ChatMessage(ROLES.get(role, role), parts, speaker_of(value))


def parts_in(value: Any, depth: int = 0) -> Iterator[Part]:
    if isinstance(value, str) and value.startswith("[{") and isinstance(parse_json(value), list):
        inner = list(parts_in(parse_json(value), depth + 1))
        yield from inner if all(part.name != "data" for part in inner) else [Part("text", value)]
    elif isinstance(value, list) and depth < _MAX_DEPTH:
        for item in value:
            yield from parts_in(item, depth + 1)
    elif isinstance(value, dict) and depth < _MAX_DEPTH:
        yield from _part(value, depth)
    elif value not in (None, ""):
        yield Part("text", as_text(value))


def _part(value: dict[str, Any], depth: int) -> Iterator[Part]:
    kind = value.get("type") or ("tool_call" if "toolCallId" in value else None)
    if call := parse_object(first_present(value, _CALL_KEYS)) or (
        value if kind in _CALL_TYPES else None
    ):
        arguments = first_present(call, ("arguments", "args", "input"))
        yield Part("call", as_text(arguments), as_text(first_present(call, _NAME_KEYS)))
    elif result := parse_object(first_present(value, _RESULT_KEYS)) or (
        value if kind in _RESULT_TYPES else None
    ):
        body = first_present(result, ("response", "result", "output", "content"))
        texts = (part.text for part in parts_in(body, depth + 1))
        yield Part("result", "\n".join(texts), as_text(first_present(result, _NAME_KEYS)))
    elif isinstance(text := first_present(value, ("text", "content", "thinking", "value")), str):
        yield Part("text", text)
    elif isinstance(thought := dig(value, "reasoning", "reasoning_text"), str):  # Haystack.
        yield from parts_in(thought, depth + 1)
    elif "parts" in value:
        yield from parts_in(value["parts"], depth + 1)
    else:
        url = dig(value, "image_url", "url")
        yield Part("text", url if isinstance(url, str) else as_text(value), "data")


def first_present(value: dict[str, Any], keys: tuple[str, ...]) -> Any:
    for key in keys:
        if (found := value.get(key)) is not None:
            return found
    return None


def as_text(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    try:
        return orjson.dumps(value, default=str).decode()
    except orjson.JSONEncodeError:
        return TOO_DEEP

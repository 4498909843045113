"""Reads a prompt or a model's answer as a list of chat messages, in any provider's format."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import orjson

from hoptrace._protocol import message_gap, semconv
from hoptrace_analysis.content import payloads
from hoptrace_analysis.model import Step
from hoptrace_analysis.model.attributes import dig, parse_json, parse_object

ADK_REQUEST = "gcp.vertex.agent.llm_request"
_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "tool-response": "tool"}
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
_SYSTEM_PROMPT_KEYS = ("system", "instructions", "system_instruction")
_CALL_KEYS = ("function", "function_call", "functionCall", "toolUse", "tool_call")
_CALL_TYPES = ("tool_call", "tool-call", "tool_use", "function_call")
_RESULT_KEYS = ("function_response", "functionResponse", "toolResult", "tool_call_result")
_RESULT_TYPES = ("tool_call_response", "tool_result", "tool-result", "function_call_output")
_NAME_KEYS = ("name", "toolName", "tool_name")
# Some emitters record a request or a response only as a Python repr.
_REPR = re.compile(r"\W{0,2}[A-Z]\w+\((?:\s|\\n)*\w+=")
_MAX_DEPTH = 8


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


def prompt(step: Step) -> list[ChatMessage]:
    """The messages sent to the model. Empty if they were not recorded or the format is unknown."""
    text, attributes = payloads.input_of(step).text, step.span.attributes
    request = parse_object(text) or parse_object(attributes.get(ADK_REQUEST))
    chat = _conversation(request or text, "user")
    if len(chat) < 2 or (request and _first_present(request, ("instructions",))):
        chat = max(chat, _flattened_messages(attributes, semconv.INPUT), key=len)
    instructions = payloads.system_instructions_of(step) or _first_present(
        request | parse_object(request.get("config")), _SYSTEM_PROMPT_KEYS
    )
    if chat and instructions and chat[0].role != "system":
        chat.insert(0, ChatMessage("system", list(_parts(instructions))))
    return chat


def answer(step: Step, recorded: str | None = None) -> list[ChatMessage]:
    """`recorded` is the step's output, if the caller has it already."""
    attributes = step.span.attributes
    text = (
        recorded or payloads.output_of(step).text or attributes.get("gcp.vertex.agent.llm_response")
    )
    chat = _conversation(text, "assistant")
    # Plain text may be the emitter's rendering of the answer, without its tool calls.
    if chat and isinstance(text, str) and text.startswith(("{", "[")):
        return chat
    flattened = _flattened_messages(attributes, semconv.OUTPUT)
    return flattened if any(message.parts for message in flattened) else chat


def messages(value: object) -> list[ChatMessage]:
    """Read a message or a list of messages, as in a graph's state. Anything else gives []."""
    if isinstance(value, dict) and value.get("type") in _LANGCHAIN_TYPES and "data" in value:
        value = [value]
    if not isinstance(value, list):
        return []
    groups = [list(_messages(item, "user")) for item in value]
    are_all_messages = all(group and all(message.parts for message in group) for group in groups)
    return [message for group in groups for message in group] if are_all_messages else []


def parse_prompt(text: str) -> list[ChatMessage]:
    return _conversation(text, "user")


def count_sent(conversation: Iterable[ChatMessage]) -> int:
    """How many messages a conversation had, with those that the shim left out."""
    return sum(message.left_out or 1 for message in conversation)


def split_at_gap(text: str) -> tuple[str, int, str]:
    """The text before a prompt's gap, the number of messages left out, and the text after it."""
    if match := message_gap.PATTERN.search(text):
        return text[: match.start()], int(match["count"]), text[match.end() :].lstrip(", ")
    return text, 0, ""


def _conversation(value: object, role: str) -> list[ChatMessage]:
    document = parse_json(value)
    if isinstance(document, list | dict):
        return list(_messages(document, role))
    is_text = isinstance(value, str) and value and not _REPR.match(value)
    return [ChatMessage(role, [Part("text", str(value))])] if is_text else []


def _messages(value: Any, role: str, depth: int = 0) -> Iterator[ChatMessage]:
    if isinstance(value, list) and depth < _MAX_DEPTH:
        for item in value:
            yield from _messages(item, role, depth + 1)
    if not isinstance(value, dict) or depth >= _MAX_DEPTH:
        return
    kind = value.get("type")
    if message := _usual_message(value):
        yield message
    elif speaker := value.get("role") or (kind if kind in _LANGCHAIN_TYPES else None):
        value = value if "content" in value else parse_object(value.get("data")) or value
        body = _first_present(value, ("parts", "content"))
        parts = [*_parts(body), *_parts(value.get("tool_calls"))]
        is_result = bool(parts) and all(part.kind == "result" for part in parts)
        yield ChatMessage("tool" if is_result else _ROLES.get(str(speaker), str(speaker)), parts)
    elif kind in _RESULT_TYPES or _is_call(value):
        yield ChatMessage("tool" if kind in _RESULT_TYPES else "assistant", list(_parts(value)))
    elif isinstance(
        inner := _first_present(value, ("message", *_MESSAGE_LIST_KEYS, "kwargs", "content")), str
    ):
        if "model" in value:  # A request with plain text for its input.
            yield ChatMessage(role, [Part("text", inner)])
    else:
        yield from _messages(inner, role, depth + 1)


def _is_call(value: dict[str, Any]) -> bool:
    is_typed = value.get("type") in _CALL_TYPES or "toolCallId" in value
    return is_typed or dig(value, "function", "arguments") is not None


def _usual_message(value: dict[str, Any]) -> ChatMessage | None:
    """Read the forms that nearly all messages have, several times faster than the general way."""
    role, body = value.get("role"), value.get("parts") or value.get("content")
    if not isinstance(role, str) or "tool_calls" in value:
        return None
    if isinstance(body, str) and body and not body.startswith("[{"):
        return ChatMessage(_ROLES.get(role, role), [Part("text", body)])
    if not isinstance(body, list):
        return None
    parts = []
    for part in body:
        kind = part.get("type") if isinstance(part, dict) else None
        if kind == "text" and isinstance(text := part.get("content"), str):
            parts.append(Part("text", text))
        elif kind == "tool_call" and "arguments" in part and isinstance(part.get("name"), str):
            parts.append(Part("call", _as_text(part["arguments"]), part["name"]))
        elif role == "tool" and isinstance(text := dig(part, "response"), str):
            parts.append(Part("result", text, _as_text(part.get("name"))))
        else:
            return None
    return ChatMessage(_ROLES.get(role, role), parts)


def _parts(value: Any, depth: int = 0) -> Iterator[Part]:
    if isinstance(value, str) and value.startswith("[{") and isinstance(parse_json(value), list):
        inner = list(_parts(parse_json(value), depth + 1))
        yield from inner if all(part.name != "data" for part in inner) else [Part("text", value)]
    elif isinstance(value, list) and depth < _MAX_DEPTH:
        for item in value:
            yield from _parts(item, depth + 1)
    elif isinstance(value, dict) and depth < _MAX_DEPTH:
        yield from _part(value, depth)
    elif value not in (None, ""):
        yield Part("text", _as_text(value))


def _part(value: dict[str, Any], depth: int) -> Iterator[Part]:
    kind = value.get("type") or ("tool_call" if "toolCallId" in value else None)
    if call := parse_object(_first_present(value, _CALL_KEYS)) or (
        value if kind in _CALL_TYPES else None
    ):
        arguments = _first_present(call, ("arguments", "args", "input"))
        yield Part("call", _as_text(arguments), _as_text(_first_present(call, _NAME_KEYS)))
    elif result := parse_object(_first_present(value, _RESULT_KEYS)) or (
        value if kind in _RESULT_TYPES else None
    ):
        body = _first_present(result, ("response", "result", "output", "content"))
        texts = (part.text for part in _parts(body, depth + 1))
        yield Part("result", "\n".join(texts), _as_text(_first_present(result, _NAME_KEYS)))
    elif isinstance(text := _first_present(value, ("text", "content", "thinking", "value")), str):
        yield Part("text", text)
    elif "parts" in value:
        yield from _parts(value["parts"], depth + 1)
    else:
        url = dig(value, "image_url", "url")
        yield Part("text", url if isinstance(url, str) else _as_text(value), "data")


def _flattened_messages(attributes: dict[str, Any], side: str) -> list[ChatMessage]:
    """Read messages that have an attribute for each of their fields."""
    for pattern in payloads.FLATTENED_PREFIXES[side]:
        if pattern.format(0) + "role" not in attributes:
            continue
        start, end = pattern.split("{}")
        fields: dict[str, dict[str, Any]] = defaultdict(dict)
        for key, value in attributes.items():
            if key.startswith(start):
                index, _, name = key.removeprefix(start).partition(end)
                fields[index][name] = value
        indexes = sorted(filter(str.isdecimal, fields), key=int)
        return [_flattened_message(fields[index]) for index in indexes]
    return []


def _flattened_message(fields: dict[str, Any]) -> ChatMessage:
    parts: list[Part] = []
    for name, value in fields.items():
        if name.startswith("content") and name.endswith(("content", ".text")):
            parts += _parts(value)
        elif name.startswith("content") and "image" in name:
            parts.append(Part("text", _as_text(value), "data"))
        elif name.startswith("tool_calls.") and name.endswith(".name"):
            arguments = fields.get(name.removesuffix("name") + "arguments")
            parts.append(Part("call", _as_text(arguments), _as_text(value)))
    role = str(fields.get("role"))
    return ChatMessage(_ROLES.get(role, role), parts)


def _first_present(value: dict[str, Any], keys: tuple[str, ...]) -> Any:
    for key in keys:
        if (found := value.get(key)) is not None:
            return found
    return None


def _as_text(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return orjson.dumps(value, default=str).decode()

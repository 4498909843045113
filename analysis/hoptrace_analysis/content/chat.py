"""A prompt or a model's answer as a conversation, whichever API's shape it has."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import orjson

from hoptrace_analysis.content import payloads
from hoptrace_analysis.model import Step
from hoptrace_analysis.model.attributes import dig, parse_json, parse_object

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "tool-response": "tool"}
_LANGCHAIN_TYPES = ("human", "ai", "system", "tool")
# Where a request or a response keeps its messages, and what a request says before them.
_LISTS = ("messages", "contents", "choices", "candidates", "generations", "output", "input")
_INSTRUCTIONS = ("system", "instructions", "system_instruction")
_CALLS = ("function", "function_call", "functionCall", "toolUse")
_CALL_TYPES = ("tool_call", "tool_use", "function_call")
_RESULTS = ("function_response", "functionResponse", "toolResult")
_RESULT_TYPES = ("tool_call_response", "tool_result", "function_call_output")
_DEPTH = 8


class Part(NamedTuple):
    kind: str  # "text", or a tool's "call" or "result".
    text: str
    name: str | None = None


class ChatMessage(NamedTuple):
    role: str
    parts: list[Part]


def prompt(step: Step) -> list[ChatMessage]:
    """None at all if it was not recorded, or is in no shape that is known."""
    text, attributes = payloads.input_of(step).text, step.span.attributes
    request = parse_object(text) or parse_object(attributes.get("gcp.vertex.agent.llm_request"))
    said = _conversation(request or text, "user") or _flattened(attributes, "input")
    instructions = attributes.get("gen_ai.system_instructions") or _first(
        request | parse_object(request.get("config")), _INSTRUCTIONS
    )
    if said and instructions and said[0].role != "system":
        said.insert(0, ChatMessage("system", list(_parts(instructions))))
    return said


def answer(step: Step) -> list[ChatMessage]:
    attributes = step.span.attributes
    text = payloads.output_of(step).text or attributes.get("gcp.vertex.agent.llm_response")
    return _conversation(text, "assistant") or _flattened(attributes, "output")


def messages(value: object) -> list[ChatMessage]:
    """A message, or a list of nothing else, such as a graph's state has. Of anything else, none."""
    if isinstance(value, dict) and value.get("type") in _LANGCHAIN_TYPES and "data" in value:
        value = [value]
    if not isinstance(value, list):
        return []
    each = [list(_messages(item, "user")) for item in value]
    is_whole = all(said and all(one.parts for one in said) for said in each)
    return [one for said in each for one in said] if is_whole else []


def _conversation(value: object, role: str) -> list[ChatMessage]:
    whole = parse_json(value)
    if isinstance(whole, list | dict):
        return list(_messages(whole, role))
    return [ChatMessage(role, [Part("text", value)])] if isinstance(value, str) and value else []


def _messages(value: Any, role: str, depth: int = 0) -> Iterator[ChatMessage]:
    if isinstance(value, list) and depth < _DEPTH:
        for item in value:
            yield from _messages(item, role, depth + 1)
    if not isinstance(value, dict) or depth >= _DEPTH:
        return
    kind = value.get("type")
    if speaker := value.get("role") or (kind if kind in _LANGCHAIN_TYPES else None):
        value = value if "content" in value else parse_object(value.get("data")) or value
        said = _first(value, ("parts", "content"))
        parts = [*_parts(said), *_parts(value.get("tool_calls"))]
        is_result = bool(parts) and all(part.kind == "result" for part in parts)
        yield ChatMessage("tool" if is_result else _ROLES.get(str(speaker), str(speaker)), parts)
    elif kind in _CALL_TYPES or kind in _RESULT_TYPES:
        yield ChatMessage("assistant" if kind in _CALL_TYPES else "tool", list(_parts(value)))
    elif isinstance(inner := _first(value, ("message", *_LISTS, "kwargs", "content")), str):
        if "model" in value:  # A request with plain text for its input.
            yield ChatMessage(role, [Part("text", inner)])
    else:
        yield from _messages(inner, role, depth + 1)


def _parts(value: Any, depth: int = 0) -> Iterator[Part]:
    if isinstance(value, str) and value.startswith("[{") and isinstance(parse_json(value), list):
        inner = list(_parts(parse_json(value), depth + 1))
        yield from inner if all(part.name != "data" for part in inner) else [Part("text", value)]
    elif isinstance(value, list) and depth < _DEPTH:
        for item in value:
            yield from _parts(item, depth + 1)
    elif isinstance(value, dict) and depth < _DEPTH:
        yield from _part(value, depth)
    elif value not in (None, ""):
        yield Part("text", _text(value))


def _part(value: dict[str, Any], depth: int) -> Iterator[Part]:
    kind = value.get("type")
    if call := parse_object(_first(value, _CALLS)) or (value if kind in _CALL_TYPES else None):
        arguments = _first(call, ("arguments", "args", "input"))
        yield Part("call", _text(arguments), _text(call.get("name")))
    elif result := parse_object(_first(value, _RESULTS)) or (
        value if kind in _RESULT_TYPES else None
    ):
        said = _first(result, ("response", "result", "output", "content"))
        words = (part.text for part in _parts(said, depth + 1))
        yield Part("result", "\n".join(words), _text(result.get("name")))
    elif isinstance(words := _first(value, ("text", "content", "thinking")), str):
        yield Part("text", words)
    elif "parts" in value:
        yield from _parts(value["parts"], depth + 1)
    else:
        url = dig(value, "image_url", "url")
        yield Part("text", url if isinstance(url, str) else _text(value), "data")


def _flattened(attributes: dict[str, Any], side: str) -> list[ChatMessage]:
    """OpenInference's, for when the request itself is only Python's picture of it."""
    said: list[ChatMessage] = []
    while role := attributes.get((at := f"llm.{side}_messages.{len(said)}.message.") + "role"):
        words = (
            str(value)
            for key, value in attributes.items()
            if key.startswith(at + "content") and key.endswith((".content", ".text"))
        )
        said.append(
            ChatMessage(_ROLES.get(str(role), str(role)), [Part("text", each) for each in words])
        )
    return said


def _first(value: dict[str, Any], keys: tuple[str, ...]) -> Any:
    return next((value[key] for key in keys if value.get(key) is not None), None)


def _text(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return orjson.dumps(value, default=str).decode()

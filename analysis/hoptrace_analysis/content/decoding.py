"""Turns the ways in which frameworks serialise their objects into plain data.

A framework's message becomes a dict with a `role` and `content`, and any other object a dict with
its class as `type`.
"""

import re
from functools import lru_cache
from typing import Any

from hoptrace_analysis.content import reprs
from hoptrace_analysis.content.message_formats import TOO_DEEP, as_text
from hoptrace_analysis.model.attributes import dig, parse_json

# Most payloads have none of these, and need not be walked.
_ENCODED = re.compile(
    r""""lc\\*"|"(?:[\[(]*(?:\{'|[A-Z]\w+\()|\[')|"goto"|"content=|"function_call":"""
    r'|"refusal": ?"|"role": ?"\w+", ?"(?:text|blocks)"'
    r'|"type": ?"(?:human|ai|system|tool|reasoning|\w+(?:Message|Event|Chunk)'
    r'|(?!tool_call(?:_response)?"|function_call)\w+_call\w*)"'
)
_LANGCHAIN_ROLES = {
    "human": "user",
    "ai": "assistant",
    "system": "system",
    "tool": "tool",
    "HumanMessage": "user",
    "AIMessage": "assistant",
    "AIMessageChunk": "assistant",
    "SystemMessage": "system",
    "ToolMessage": "tool",
    "FunctionMessage": "tool",
}
_LANGCHAIN_MARKS = ("additional_kwargs", "response_metadata", "tool_call_id", "id")
_CALL_BLOCKS = ("tool_use", "function_call", "tool_call")
_COMMAND_KEYS = {"graph", "update", "resume", "goto"}
_OWN_CALL_TYPES = ("tool_call", "function_call", "function_call_output", "tool_call_response")
_PLAIN_TYPES = ("text", *_OWN_CALL_TYPES)
_MARKS = frozenset(("lc", "type", "role", "goto", "block_type"))
_ITEM_LABELS = ("type", "id", "call_id", "status", "encrypted_content")
_EMPTY: tuple[Any, ...] = (None, "", [], {})
_MAX_DEPTH = 30
_MAX_CACHED_CHARS = 4000


def parse(recorded: Any) -> Any:
    """The data in a JSON text or a Python repr, decoded. None if the text is neither."""
    if not isinstance(recorded, str):
        return decode(recorded)
    value = parse_json(recorded)
    if value is None:
        return decode(reprs.parse(recorded))
    return decode(value) if _ENCODED.search(recorded) else value


def decoded_text(recorded: str) -> str:
    """The text as plain JSON, or as prose. It is unchanged if there is nothing to decode."""
    if not recorded[:1].isupper() and not recorded.startswith(("{", "[", "(", '"', "content=")):
        return recorded
    plain = parse_json(recorded)
    if isinstance(plain, str):
        return decoded_text(plain)
    if plain is not None and "\\u" not in recorded and not _ENCODED.search(recorded):
        return recorded
    if (value := decode(reprs.parse(recorded) if plain is None else plain)) is None:
        return recorded
    text = as_text(value)
    is_same = "\\u" not in recorded and text == as_text(plain)
    return recorded if is_same or text == TOO_DEEP else text


def decoded_part(text: str) -> str:
    """Like `decoded_text`, for a part of a message, which each prompt of a loop repeats."""
    return _cached_text(text) if len(text) <= _MAX_CACHED_CHARS else decoded_text(text)


_cached_text = lru_cache(maxsize=2048)(decoded_text)


def decode(value: Any, depth: int = 0) -> Any:
    if depth > _MAX_DEPTH:
        return value
    if isinstance(value, str):
        return _decode_string(value, depth)
    if isinstance(value, list):
        return [decode(item, depth + 1) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("type") in _PLAIN_TYPES or value.keys().isdisjoint(_MARKS):
        return {key: decode(item, depth + 1) for key, item in value.items()}
    if "lc" in value and isinstance(value.get("id"), list):
        value = _constructed(value)
    if value.keys() - {"type"} == _COMMAND_KEYS:
        return {key: decode(item, depth + 1) for key, item in _command(value).items()}
    plain = _langchain_message(value) or _autogen_message(value) or _other_message(value) or value
    return {key: decode(item, depth + 1) for key, item in plain.items()}


def without_empty(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value not in _EMPTY}


def _decode_string(text: str, depth: int) -> Any:
    """JSON in a string stays a string: it may be a tool's arguments, or a message's own words."""
    if (value := reprs.parse(text)) is not None:
        return decode(value, depth + 1)
    is_encoded = text.startswith(("{", "[")) and ("\\u" in text or '"lc"' in text)
    return decoded_part(text) if is_encoded else text


def _command(value: dict[str, Any]) -> dict[str, Any]:
    """A LangGraph command, as the fields of its update and then where it leads."""
    update = value["update"]
    if not isinstance(update, dict) or not update.keys().isdisjoint(_COMMAND_KEYS):
        return without_empty(value)
    return update | without_empty(value | {"update": None})


def _constructed(value: dict[str, Any]) -> dict[str, Any]:
    """LangChain writes an object as its class's path, and the arguments that construct it."""
    name, arguments = str(dig(value, "id", -1)), value.get("kwargs")
    if value.get("type") == "constructor" and isinstance(arguments, dict):
        return {"type": name} | arguments | {"type": name}
    if value.get("type") in ("not_implemented", "secret"):
        return without_empty({"type": name, "repr": value.get("repr")})
    return value


def _langchain_message(value: dict[str, Any]) -> dict[str, Any] | None:
    kind = str(value.get("type"))
    fields = value["data"] if isinstance(value.get("data"), dict) else value
    is_marked = kind not in ("system", "tool") or fields is not value
    if kind not in _LANGCHAIN_ROLES or "content" not in fields:
        return None
    if not is_marked and fields.keys().isdisjoint(_LANGCHAIN_MARKS):
        return None
    calls = fields.get("tool_calls") or dig(fields, "additional_kwargs", "tool_calls")
    calls = [*_listed(calls), *_listed(fields.get("invalid_tool_calls"))]
    more = {
        "name": fields.get("name"),
        "tool_calls": [call | {"type": "tool_call"} for call in calls],
        "tool_call_id": fields.get("tool_call_id"),
        "artifact": fields.get("artifact"),
    }
    content = fields["content"] or dig(fields, "additional_kwargs", "refusal") or ""
    if calls and isinstance(content, list):  # Its blocks repeat its calls.
        content = [block for block in content if dig(block, "type") not in _CALL_BLOCKS]
    return {"role": _LANGCHAIN_ROLES[kind], "content": content} | without_empty(more)


def _autogen_message(value: dict[str, Any]) -> dict[str, Any] | None:
    kind, source = str(value.get("type")), value.get("source")
    if not kind.endswith(("Message", "Event")) or source is None or "content" not in value:
        return None
    role, content = "user" if source == "user" else "assistant", value["content"]
    if kind == "ToolCallRequestEvent":
        content = [call | {"type": "tool_call"} for call in _listed(content)]
    elif kind == "ToolCallExecutionEvent":
        role, content = "tool", [each | {"type": "tool_result"} for each in _listed(content)]
    return {"role": role, "name": source, "content": content}


def _other_message(value: dict[str, Any]) -> dict[str, Any] | None:
    kind = str(value.get("type"))
    if "role" in value and not value.get("content"):
        if "blocks" in value or kind == "ChatMessage":  # LlamaIndex.
            blocks = value.get("blocks", "")
            has_calls = any("tool_kwargs" in block for block in _listed(blocks))
            calls = None if has_calls else dig(value, "additional_kwargs", "tool_calls")
            return {"role": value["role"], "content": blocks, "tool_calls": calls}
        if isinstance(value.get("text"), str) and value.keys() <= {
            "role",
            "text",
            "meta",
        }:  # BeeAI.
            return {"role": value["role"], "content": value["text"]}
        if value.get("refusal"):
            return value | {"content": value["refusal"]}
        if value.get("function_call") and not value.get("tool_calls"):
            return value | {"tool_calls": [{"function": value["function_call"]}]}
    if value.get("block_type") == "tool_call":
        arguments = value.get("tool_kwargs")
        return {"type": "tool_call", "name": value.get("tool_name"), "arguments": arguments}
    # The Responses API's items for reasoning, and for tools other than functions.
    if kind == "reasoning" and isinstance(summary := value.get("summary"), list):
        texts = [f"(reasoning) {each.get('text')}" for each in _listed(summary)]
        return {"role": "assistant", "content": "\n".join(texts)}
    is_item = kind.endswith(("_call", "_call_output")) and kind not in _OWN_CALL_TYPES
    if not is_item or value.keys().isdisjoint(("call_id", "status")):
        return None
    if kind.endswith("_output"):
        return value | {"type": "function_call_output"}
    details = {key: item for key, item in value.items() if key not in (*_ITEM_LABELS, "name")}
    name = value.get("name") or kind.removesuffix("_call")
    return {"type": "function_call", "name": name, "arguments": without_empty(details)}


def _listed(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []

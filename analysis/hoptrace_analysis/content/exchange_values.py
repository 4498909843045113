"""Finds the words of a question or an answer in a recorded value, such as a graph's state."""

import re
from typing import Any

import orjson

from hoptrace_analysis.content import answers, chat, prompt_notes
from hoptrace_analysis.model.attributes import parse_json

# The fields that programs keep them in, likeliest first.
_QUESTION_FIELDS = (
    *("question", "user_message", "user_input", "user_msg", "user_prompt", "user_query", "query"),
    *("message", "prompt", "task", "request", "input", "text", "messages", "contents", "content"),
)
_ANSWER_FIELDS = (
    *("final_answer", "final_output", "final_response", "final", "answer", "reply", "response"),
    *("output", "result", "raw", "last_message", "messages", "message", "text", "content"),
)
# What tracers put around a function's arguments or its result.
_WRAPPER_FIELDS = {"inputs", "outputs", "args", "kwargs", "tags", "metadata"}
# An object that was recorded only by its class or its fields, and not as words.
_REPR = re.compile(r"\[?(?:[A-Z]\w+\(\s*\w+=|<[\w.]+ object\b|<(?:async_)?generator\b)")
_JSON_START = re.compile(r'\[?\{\s*"')
_PAIR_ROLES = ("user", "human", "assistant", "ai", "system")
_MAX_DEPTH = 5


def question_in(recorded: str | None, is_exact: bool) -> str | None:
    """`is_exact` means that the value is a function's own arguments, with nothing around them."""
    value = _value(recorded, is_exact=False)
    text = _question(value, 0)
    if text is None and is_exact and isinstance(value, dict | list) and not _messages(value):
        text = _fields(value)
    return text or None


def answer_in(recorded: str | None, last_words: str | None, is_exact: bool) -> str | None:
    """`last_words` are the model's, if nothing ran after it. They pick one of a state's fields."""
    value = _value(recorded, is_exact)
    if value is None or (not is_exact and value in ({}, [], "")):
        return None
    if (text := _answer(value, 0)) is not None:
        return text
    if _messages(value) or (isinstance(value, dict) and _messages(value.get("messages"))):
        return None
    value = _unwrapped(value)
    if last_words and not is_exact and last_words in _strings(value, 0):
        return last_words
    return _fields(value)


def newest_request(conversation: list[chat.ChatMessage]) -> str | None:
    """The user's last message. Some frameworks send a tool's result as the user's, too."""
    results = {index for index, _, _ in prompt_notes.tool_results(conversation)}
    for index, message in reversed(list(enumerate(conversation))):
        if message.left_out:
            return None
        is_request = message.role == "user" and index not in results
        if is_request and any(part.kind == "text" for part in message.parts):
            return _words(message) or None
    return None


def as_lines(recorded: str) -> str:
    """A payload as text: the last of a list of messages, or a line for each field of an object."""
    value = parse_json(recorded) if recorded.startswith(("{", "[", '"')) else None
    if conversation := _messages(value) if isinstance(value, list) else None:
        return _words(conversation[-1])
    return _fields(value) if value else recorded


def _value(recorded: str | None, is_exact: bool) -> Any:
    if recorded is None or recorded in ("null", "None"):
        return None
    if recorded.startswith(("{", "[", '"')) and (value := parse_json(recorded)) is not None:
        return value
    # JSON that does not parse was truncated.
    is_unreadable = _REPR.match(recorded) or _JSON_START.match(recorded)
    return None if is_unreadable and not is_exact else recorded


def _question(value: Any, depth: int) -> str | None:
    if isinstance(value, str):
        return None if _REPR.match(value) else value.strip() or None
    if depth > _MAX_DEPTH:
        return None
    if conversation := _messages(value):
        return newest_request(conversation)
    value = _unwrapped(value)
    if isinstance(value, dict):
        named = [value[name] for name in _QUESTION_FIELDS if name in value]
        # Under any name, a conversation that ends with the user's message holds the question.
        chats = [each for each in value.values() if _ends_with_request(each)]
        candidates = [*named, *chats] if len(value) > 1 else list(value.values())
    elif isinstance(value, list):
        candidates = value if len(value) == 1 else []
    else:
        candidates = [value] if isinstance(value, str) else []
    return next(filter(None, (_question(each, depth + 1) for each in candidates)), None)


def _answer(value: Any, depth: int) -> str | None:
    if isinstance(value, str):
        return answers.without_labels(value).strip()
    if depth > _MAX_DEPTH:
        return None
    if conversation := _messages(value):
        return _last_reply(conversation)
    value = _unwrapped(value)
    if not isinstance(value, dict):
        return _answer(value, depth + 1) if isinstance(value, str) else None
    named = [value[name] for name in _ANSWER_FIELDS if name in value]
    candidates = named if len(value) > 1 else value.values()
    return next(filter(None, (_answer(each, depth + 1) for each in candidates)), None)


def _last_reply(conversation: list[chat.ChatMessage]) -> str | None:
    """Frameworks also give the user's role to other agents, so only the first user is ruled out."""
    *earlier, last = conversation
    if last.role == "system" or (last.role == "user" and all(m.role == "system" for m in earlier)):
        return None
    # One message may hold a whole loop. The answer is what follows its last tool call.
    tools = [index for index, part in enumerate(last.parts) if part.kind != "text"]
    if tools and last.role != "tool":
        last = last._replace(parts=last.parts[tools[-1] + 1 :])
    return _words(last) or None


def _messages(value: Any) -> list[chat.ChatMessage]:
    """Read a message or a list of them. LangChain also takes each as a pair of role and text."""
    items = value if isinstance(value, list) else [value]
    items = [{"role": item[0], "content": item[1]} if _is_pair(item) else item for item in items]
    if not all(isinstance(item, dict) and item.keys() & {"role", "type", "lc"} for item in items):
        return []
    return chat.parse_prompt(orjson.dumps(items).decode())


def _is_pair(item: Any) -> bool:
    return isinstance(item, list) and len(item) == 2 and item[0] in _PAIR_ROLES


def _ends_with_request(value: Any) -> bool:
    return isinstance(value, list) and [m.role for m in _messages(value[-1:])] == ["user"]


def _words(message: chat.ChatMessage) -> str:
    """A part that is not text is a user's file, or a model's reasoning."""
    other = "[attachment]" if message.role == "user" else ""
    texts = (other if part.name == "data" else part.text for part in message.parts)
    return "\n".join(filter(None, texts)).strip()


def _unwrapped(value: Any) -> Any:
    if not isinstance(value, dict) or not value or not value.keys() <= _WRAPPER_FIELDS:
        return value
    for name in ("inputs", "outputs"):
        if name in value:
            return value[name]
    return value.get("args") or value.get("kwargs") or value


def _strings(value: Any, depth: int) -> list[str]:
    if isinstance(value, str):
        return [value.strip()]
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [text for item in items if depth < _MAX_DEPTH for text in _strings(item, depth + 1)]


def _fields(value: Any) -> str:
    """A value with no one field for its words, as a line for each field."""
    if not isinstance(value, dict) or not value:
        return _as_text(value) if value else ""
    return "\n".join(f"{name}: {_as_text(field)}" for name, field in value.items())


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else orjson.dumps(value).decode()

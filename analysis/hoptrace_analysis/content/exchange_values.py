"""Finds the words of a question or an answer in a recorded value, such as a graph's state."""

import re
from typing import Any

from hoptrace_analysis.content import answers, chat, prompt_notes
from hoptrace_analysis.content.message_formats import TOO_DEEP, as_text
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
_SETTING = re.compile("system|instruction|history|^(model|locale|language|user|session)$")
_JSON_START = re.compile(r'\[?\{\s*"')
_PAIR_ROLES = ("user", "human", "assistant", "ai", "system")
_MAX_DEPTH = 5


def question_in(recorded: str | None) -> str | None:
    return _question(_value(recorded, is_exact=False), 0)


def arguments_in(recorded: str | None) -> str | None:
    """A function's arguments, a line for each, without any instructions or history."""
    value = _value(recorded, is_exact=False)
    if not isinstance(value, dict):
        return None
    return _fields({k: v for k, v in _asked_fields(value).items() if not _messages(v)}) or None


def answer_in(recorded: str | None, last_words: str | None, is_exact: bool) -> str | None:
    """`last_words` are the model's, if nothing ran after it. They pick one of a state's fields.

    `is_exact` means that the value is what a function returned, and not a tracer's account of it.
    """
    value = _value(recorded, is_exact)
    if value is None or (not is_exact and value in ({}, [], "")):
        return None
    if (text := _answer(value, 0)) is not None:
        return text
    if _holds_messages(value):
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
        asked = _asked_fields(value)
        others = [v for k, v in asked.items() if not k.lower().endswith("_id") and not _messages(v)]
        # Beside other arguments, a single word is likelier a name or an option.
        is_only = len(others) == 1 and (len(value) == 1 or _is_sentence(others[0]))
        candidates = [*named, *chats, *(others if is_only else ())]
    elif isinstance(value, list):
        candidates = value if len(value) == 1 else []
    else:
        candidates = [value] if isinstance(value, str) else []
    return next(filter(None, (_question(each, depth + 1) for each in candidates)), None)


def _asked_fields(arguments: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in arguments.items()
        if value not in (None, "", [], {}) and not _SETTING.search(name)
    }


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
    is_only = len(value) == 1 and "error" not in str(*value).lower()
    for field in value.values() if is_only else named:
        if text := _answer(field, depth + 1):
            return text
        if named and field not in (None, "", [], {}) and not _holds_messages(field):
            return _fields(field)
    return None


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
    text = as_text(items)
    return [] if text == TOO_DEEP else chat.parse_prompt(text)


def _holds_messages(value: Any) -> bool:
    return bool(_messages(value) or (isinstance(value, dict) and _messages(value.get("messages"))))


def _is_pair(item: Any) -> bool:
    return isinstance(item, list) and len(item) == 2 and item[0] in _PAIR_ROLES


def _is_sentence(value: Any) -> bool:
    return isinstance(value, str) and " " in value.strip()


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
        return as_text(value)
    return "\n".join(f"{name}: {as_text(field)}" for name, field in value.items())

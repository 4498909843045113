"""The prompts, answers, arguments, results and errors in raw spans, found without the analysis.

It knows no emitter's format. It opens every JSON text and Python repr in a span's attributes and
events, and takes the strings under the field names that all of them use for content.
"""

import ast
import json
import re

# The attributes and events that hold content, and the parts of them that do not.
CONTENT = re.compile(
    r"input|output|prompt|completion|message|content|response|result|arg|instruction|choices"
    r"|\.system$|^body$|exception\.|command",
    re.IGNORECASE,
)
LABEL = re.compile(
    r"usage|token|metadata|(?<![a-z])(id|ids|type|types|role|name|model|spec|mime_type|schema|size"
    r"|digest|count|length|reason|reasons|escaped|tier|fingerprint|tools|toolChoice|summary)$"
    r"|(time|timestamp|format|finishReason)$|^kwargs$"
    r"|^(gen_ai|llm|db)\.system$|^target$|message_context|\.chunk\.|^messaging\.|^hoptrace\.(in|out)put\.",
    re.IGNORECASE,
)
WORDS = {
    "content",
    "text",
    "output",
    "result",
    "response",
    "raw",
    "system",
    "instructions",
    "prompt",
}
ARGUMENTS = {"arguments", "args", "tool_arguments", "tool_kwargs"}
WRAPPERS = {"kwargs", "type", "role", "toolUseId", "toolCallId"}
NO_VALUE = ("null", "None", "assistant: None")
SETTINGS = re.compile(r"tools|schema|metadata|usage|config|init_state|^agent$|^meta$|^lm_kwargs$")
REPR = re.compile(r"\[?[A-Z]\w+\(\s*\w+=")
REPR_WORDS = re.compile(
    r"""\b(?:text|content|question)'?[=:] ?('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
)


def texts_in(span):
    """Yield each piece of content, with the attribute that holds it."""
    holders = [span.attributes, *(event["attributes"] for event in span.events)]
    is_interrupt = "Interrupt(value=" in str(span.events)
    for attributes in holders:
        for key, value in attributes.items():
            if is_interrupt and key == "exception.message":
                yield from ((key, text) for text in re.findall(r"': '([^']+)'", value))
            elif key.startswith("exception.") and not LABEL.search(key):
                yield from [] if is_interrupt else [(key, value)]
            elif CONTENT.search(key) and not LABEL.search(key):
                is_whole = bool(re.search(r"tool|arg", key))
                yield from ((key, text) for text in walk(value, True, is_whole))
    if span.status_message and not is_interrupt:
        yield "status", span.status_message


def walk(value, is_words, is_whole):
    """All strings count in a tool's arguments and results, and elsewhere only a message's words."""
    if isinstance(value, str):
        if (inner := opened(value)) is not None:
            yield from walk(inner, is_words, is_whole)
        elif REPR.match(value):
            yield from (ast.literal_eval(text) for text in REPR_WORDS.findall(value))
        elif is_words and value not in NO_VALUE and not value.startswith("<openai."):
            yield from prose(value.removeprefix("assistant: "))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from walk(item, is_words, is_whole)
    elif isinstance(value, dict):
        is_wrapper = not value.keys().isdisjoint(WRAPPERS)
        for key, item in value.items():
            if not SETTINGS.search(str(key)):
                whole = key in ARGUMENTS or (key == "input" and "name" in value)
                whole = whole or (is_whole and not is_wrapper)
                yield from walk(item, whole or key in WORDS, whole)


def prose(text):
    """A line of JSON between other lines counts by its strings."""
    for line in text.splitlines():
        inner = opened(line) if line.startswith('{"') and "\\" in line else None
        yield from [line] if inner is None else walk(inner, True, True)


def opened(text):
    if text.startswith(("{", "[", '"')):
        for parse in (json.loads, ast.literal_eval):
            try:
                return parse(text)
            except (ValueError, SyntaxError, TypeError):
                continue
    return None

"""What a model answered, and what a tool or an agent was given and returned, as plain text."""

import re
from textwrap import dedent
from typing import Any

import orjson

from hoptrace._protocol import semconv
from hoptrace_analysis.content import call_messages, message_formats, payloads
from hoptrace_analysis.model import Answer, Step, ToolRequest
from hoptrace_analysis.model.attributes import dig, parse_json, parse_object, unquoted

# In a response, these show that the provider ran a tool itself.
_HOSTED_TOOLS = (
    *("_search_call", "code_interpreter_call", "mcp_call", "server_tool_call", 'server_tool_use",'),
    *("url_citation", "groundingChunks", 'grounding_chunks":[', '"search_results"'),
)
_CODE = re.compile(r"```.*?(?:```|\Z)|<code>.*?(?:</code>|\Z)", re.DOTALL)
_FENCE = re.compile(r"\A(?:```\w*|<code>)|(?:```|</code>)\Z")
_ESCAPE = re.compile(r"(?<!\\)\\++(?:u([0-9a-fA-F]{4})|([nrt\"'/]))")
_ESCAPED = {"n": "\n", "r": "", "t": "\t"}
# Where frameworks put a tool's result, each with a field that only that wrapper has.
_WRAPPERS: tuple[tuple[tuple[str | int, ...], tuple[str | int, ...]], ...] = (
    (("data", "content"), ("data", "tool_call_id")),
    (("content",), ("tool_call_id",)),
    (("output", "kwargs", "content"), ("output", "lc")),
    (("output", "content"), ("output", "tool_call_id")),
    (("blocks", 0, "text"), ("tool_name",)),
    (("text",), ("subAgentThreadId",)),
    (("text",), ("files",)),
)
_ARGUMENT_KEYS = {"args", "kwargs", "sanitize_inputs_outputs"}
_RUN_KEYS = {"task", "reset", "additional_args"}  # The arguments of a smolagents run.
_WRAPPER_KEYS = frozenset(path[0] for path, _ in _WRAPPERS)
# What smolagents writes around the output of an agent's code.
_CODE_OUTPUT_LABELS = re.compile(
    r"^(?:Call id: \S+|Observation:|Execution logs:|Last output from code snippet:(?:\nNone$)?"
    r"|Here is the final answer from your managed agent '[^']*':)\s*",
    re.MULTILINE,
)
_NO_ANSWER = Answer()


def answer_of(call: Step) -> Answer:
    """A model call's answer. It is empty if it was not recorded, or its format is unknown."""
    if call.answer is None:
        call.answer = _read_answer(call)
    return call.answer


def _read_answer(call: Step) -> Answer:
    raw = payloads.output_of(call).text or ""
    texts, requests = [], []
    for message in call_messages.answer(call, raw):
        for kind, text, name in message.parts:
            if kind == "call":
                requests.append(ToolRequest(name or "", text))
            elif kind == "text" and name != "data":
                texts.append(unquoted(text))
    if not texts and not requests:
        # The shim records what the function returned, and Vercel a structured answer.
        is_bare = call.from_shim or "ai.response.object" in call.span.attributes
        return Answer(raw) if is_bare and '"usage"' not in raw else _NO_ANSWER
    return Answer("\n".join(texts), tuple(requests), any(map(raw.__contains__, _HOSTED_TOOLS)))


def is_embedding(call: Step) -> bool:
    """Whether it returns vectors, and so has no answer."""
    if answer_of(call).requests:
        return False
    attributes = call.span.attributes
    kinds = f"{attributes.get(semconv.OPERATION)} {attributes.get(semconv.OPENINFERENCE_KIND)}"
    return "embed" in f"{call.span.name} {kinds} {call.request and call.request.model}".lower()


def whole_text(answer: Answer) -> str:
    """The answer's text, and then the arguments of each tool that it asked for."""
    return "\n".join(filter(None, [answer.text, *(plain(r.arguments) for r in answer.requests)]))


def has_code(answer: Answer) -> bool:
    return "```" in answer.text or "<code>" in answer.text or bool(_code_field(answer.text))


def code_in(text: str) -> str:
    return "\n".join(_CODE.findall(text))


def source_in(text: str) -> str:
    """The code, without the marks around each block."""
    blocks = (dedent(_FENCE.sub("", block)).strip() for block in _CODE.findall(text))
    return _code_field(text) or "\n".join(blocks)


def _code_field(text: str) -> str | None:
    """The code in a step of smolagents that uses structured output."""
    step = parse_object(text) if text.startswith("{") and '"thought"' in text else {}
    return _as_text(step["code"]) if step.keys() == {"thought", "code"} else None


def without_code(text: str) -> str:
    return _CODE.sub("\n", text)


def input_text(step: Step) -> str | None:
    return _text(payloads.input_of(step).text)


def output_text(step: Step) -> str | None:
    return _text(payloads.output_of(step).text)


def without_labels(text: str) -> str:
    return _CODE_OUTPUT_LABELS.sub("", text) if ":" in text[:80] else text


def plain(text: str) -> str:
    """Undo the escapes of JSON or of a Python repr, however deeply it is nested."""
    if "\\" not in text or not text.startswith(("{", "[", '"', "'")):
        return text
    return _ESCAPE.sub(_unescape, text)


def _unescape(match: re.Match[str]) -> str:
    if match[2]:
        return _ESCAPED.get(match[2], match[2])
    code = int(match[1], 16)
    return "" if 0xD800 <= code <= 0xDFFF else chr(code)


def _text(recorded: str | None) -> str | None:
    """A payload without the messages or the framework's wrapper around it. JSON stays JSON."""
    if recorded is None or not recorded.startswith(("{", "[", '"')):
        return recorded and without_labels(recorded)
    value = parse_json(recorded)
    if isinstance(value, dict) and "kwargs" in value and value.keys() <= _ARGUMENT_KEYS:
        given = [each for each in (value.get("args"), value["kwargs"]) if each]
        return ", ".join(map(_as_text, given))
    if isinstance(value, dict) and value.keys() >= _RUN_KEYS and not value["additional_args"]:
        return _as_text(value["task"])
    if isinstance(value, dict) and value.keys().isdisjoint(_WRAPPER_KEYS):
        return recorded
    for path, marker in _WRAPPERS if isinstance(value, dict) else ():
        if dig(value, *marker) is not None and (inner := dig(value, *path)) is not None:
            return _blocks_text(inner) or _as_text(inner)
    if isinstance(value, list) and (messages := message_formats.messages(value)):
        return "\n".join(part.text for message in messages for part in message.parts)
    if isinstance(value, list) and dig(value, 0, "role") and dig(value, 0, "content") == []:
        return None
    if isinstance(value, dict) and not value.get("isError") and len(value) <= 4:
        value = value.get("content") if _blocks_text(value.get("content")) else value
    return value if isinstance(value, str) else _blocks_text(value) or recorded


def _blocks_text(value: Any) -> str | None:
    """The text of a list of content blocks, as MCP and Bedrock return them."""
    if not isinstance(value, list) or not value:
        return None
    keys = {"type", "text", "annotations", "meta", "_meta", "id"}
    are_blocks = all(isinstance(b, dict) and "text" in b and b.keys() <= keys for b in value)
    return "\n".join(_as_text(block["text"]) for block in value) if are_blocks else None


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else orjson.dumps(value).decode()

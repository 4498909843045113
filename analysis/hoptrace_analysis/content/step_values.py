"""What a step was given and what it returned, decoded, and without its emitter's wrapper."""

import re
from typing import Any

from hoptrace._protocol import semconv
from hoptrace_analysis.content import chat, decoding, payloads, reprs
from hoptrace_analysis.content.message_formats import as_text, parts_in
from hoptrace_analysis.model import Step
from hoptrace_analysis.model.attributes import dig, parse_json

# Spans that record no payload under the usual keys may have one under these.
_OTHER_KEYS = {
    semconv.INPUT: re.compile(
        r"mastra\.\w+\.input|haystack\.pipeline\.input_data|gen_ai\.task\.input|crew_inputs"
        r"|gen_ai\.(retrieval|memory)\.query(\.text)?|reranker\.query|langfuse\.trace\.input"
    ),
    semconv.OUTPUT: re.compile(
        r"mastra\.\w+\.output|haystack\.pipeline\.output_data|gen_ai\.task\.output|tool\.result"
        r"|gen_ai\.retrieval\.documents|gen_ai\.memory\.records|langfuse\.trace\.output"
    ),
}
_DOCUMENT_KEY = re.compile(r"(retrieval\.|reranker\.output_)documents\.\d+\.document\.content")
_OPENLLMETRY_KEYS = {"inputs", "outputs", "output", "input_str", "tags", "metadata", "kwargs"}
_ARGUMENT_KEYS = {"args", "kwargs", "sanitize_inputs_outputs"}
_BLOCK_KEYS = {"type", "text", "annotations", "meta", "_meta", "id"}


def given(step: Step) -> str | None:
    """The step's input, as prose or as JSON. None if it was not recorded."""
    recorded = payloads.input_of(step).text
    if recorded is None and step.span.name.startswith("autogen "):
        recorded = step.span.attributes.get("message")
    return _text(step, recorded, semconv.INPUT)


def returned(step: Step) -> str | None:
    recorded = payloads.output_of(step).text
    if recorded is None:
        attributes = step.span.attributes.items()
        recorded = as_text([v for k, v in attributes if _DOCUMENT_KEY.fullmatch(k)] or None) or None
    return _text(step, recorded, semconv.OUTPUT)


def said(call: Step) -> str | None:
    """A model's answer: its words, or its messages as JSON if it also asked for a tool."""
    answer = chat.answer(call)
    if not (parts := [part for message in answer for part in message.parts]):
        return payloads.answer_of(call).text or returned(call)
    has_only_words = all(part.kind == "text" for part in parts)
    return "\n".join(part.text for part in parts) if has_only_words else chat.to_json(answer)


def instructions(agent: Step) -> str | None:
    """The system prompt, if the span of an agent has it."""
    recorded = payloads.system_instructions_of(agent) or agent.span.attributes.get("system_prompt")
    return "\n".join(part.text for part in parts_in(recorded)) or None


def _text(step: Step, recorded: Any, side: str) -> str | None:
    if step.from_shim:  # It recorded the value itself.
        return recorded and (recorded if recorded[0] == '"' else decoding.decoded_text(recorded))
    if recorded is None:
        attributes = step.span.attributes.items()
        recorded = next((v for k, v in attributes if v and _OTHER_KEYS[side].fullmatch(k)), None)
    if recorded is None or recorded == "null":
        return None
    text = decoding.decoded_text(as_text(recorded))
    value = parse_json(text)
    inner = _unwrapped(step, value) if isinstance(value, dict) else value
    if side == semconv.OUTPUT:
        inner = _result_in(inner)
    if inner is value:
        return text
    return None if inner is None else decoding.decoded_text(as_text(inner))


def _unwrapped(step: Step, value: dict[str, Any]) -> Any:
    if "kwargs" in value and value.keys() <= _ARGUMENT_KEYS:
        arguments = decoding.without_empty({key: value.get(key) for key in ("args", "kwargs")})
        return arguments if len(arguments) != 1 else next(iter(arguments.values()))
    if "kwargs" in value and value.keys() <= _OPENLLMETRY_KEYS:
        keys = ("inputs", "outputs", "output", "input_str")
        return next((value[key] for key in keys if value.get(key) is not None), None)
    if (
        dig(value, "agent", "backstory") is not None
    ):  # CrewAI adds its settings, and its tools' reprs.
        agent = {key: value["agent"].get(key) for key in ("role", "goal", "backstory")}
        return decoding.without_empty(value | {"agent": agent, "tools": None})
    # LangSmith nests any value that is not a dict.
    if "langsmith.span.kind" in step.span.attributes and value.keys() in ({"input"}, {"output"}):
        return next(iter(value.values()))
    return value


def _result_in(value: Any) -> Any:
    """A result without the object in which a framework passes it on."""
    if dig(value, "type") == "StopEvent":  # LlamaIndex.
        value = dig(value, "result", "response") or value.get("result")
    if isinstance(value, dict):
        if value.keys() >= {"blocks", "tool_name", "raw_output"}:  # LlamaIndex.
            value = value["blocks"]
        elif value.keys() >= {"raw", "expected_output"}:  # CrewAI.
            return value["raw"]
        elif "files" in value and decoding.without_empty(value).keys() <= {"text"}:  # Mastra.
            return value.get("text")
        elif value.keys() >= {"content", "invocation_id", "author"}:  # An event of Google's ADK.
            value = value["content"]
        elif value.keys() == {"id", "name", "response"}:  # Its function response.
            return value["response"]
        elif {key for key, item in value.items() if item} == {"content"} and _are_text_blocks(
            value["content"]
        ):  # MCP.
            value = value["content"]
        elif value.get("type") == "text" and _is_text_block(value):
            return value["text"]
        elif value.keys() == {"output_type"}:  # MLflow describes the agent here.
            return None
    if _are_text_blocks(value):
        return "\n".join(as_text(block["text"]) for block in value)
    if len(messages := chat.messages(value)) == 1:
        [message] = messages
        if all(part.kind != "call" for part in message.parts) and not dig(value, "artifact"):
            return message.text if message.parts else None
    return value


def _are_text_blocks(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(map(_is_text_block, value))


def _is_text_block(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and "text" in value
        and value.keys() <= {*_BLOCK_KEYS, "block_type", reprs.CUT}
    )

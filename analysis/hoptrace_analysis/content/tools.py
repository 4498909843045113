"""The tools that a model was offered, wherever its emitter recorded them."""

import re
from functools import lru_cache
from typing import Any

import orjson

from hoptrace._protocol import semconv
from hoptrace._protocol.content_keys import PAYLOAD_KEYS
from hoptrace_analysis.model import Step
from hoptrace_analysis.model.attributes import dig, parse_json, parse_object

Tools = dict[str, Any]  # Each tool's name, with the JSON Schema of its arguments or None.
ANSWER_TOOL = "final_answer"  # With it, an agent of smolagents ends its turn.
_SMOLAGENTS_TOOLS = "smolagents.tools_names"
_LIST_KEYS = ("gen_ai.tool.definitions", "mlflow.chat.tools", "ai.prompt.tools")
_AGENT_KEYS = (*_LIST_KEYS, "gen_ai.agent.tools", "haystack.agent.tools", "agno.tools")
_REQUEST_KEYS = ("llm.invocation_parameters", *PAYLOAD_KEYS[semconv.INPUT])
_TOOL_PREFIXES = ("llm.tools.", "llm.request.functions.")
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parameters_json_schema")
_MAX_DEPTH = 4


def offered_to_call(call: Step) -> Tools:
    attributes = call.span.attributes
    found = _listed(attributes, _LIST_KEYS)
    if found:
        return found
    while definition := attributes.get(f"llm.tools.{len(found)}.tool.json_schema"):
        tools = _read(definition)
        # A provider's own tool, such as its web search, may have no name.
        found |= tools if tools and not tools.keys() & found.keys() else {f"#{len(found)}": None}
    while name := attributes.get((prefix := f"llm.request.functions.{len(found)}.") + "name"):
        if str(name) in found:
            break
        found[str(name)] = parse_object(attributes.get(prefix + "parameters")) or None
    for request in () if found else _requests_with_tools(attributes):
        if request.startswith("{"):
            fields = parse_object(request)
            return _read(fields.get("tools") or dig(fields, "kwargs", "tools"))
    return found


def definitions_text(call: Step) -> str:
    """The tools' whole definitions, with their descriptions, in the order that they were sent."""
    attributes = call.span.attributes
    found = next((attributes[key] for key in _LIST_KEYS if key in attributes), None)
    found = found or [value for key, value in attributes.items() if key.startswith(_TOOL_PREFIXES)]
    for request in () if found else _requests_with_tools(attributes):
        fields = parse_object(request)
        if found := fields.get("tools") or dig(fields, "kwargs", "tools"):
            break
    if isinstance(found, list) and all(isinstance(each, str) for each in found):
        return "\n".join(found)
    return found if isinstance(found, str) else orjson.dumps(found).decode() if found else ""


def offered_to_agent(turn_start: Step) -> Tools:
    attributes = turn_start.span.attributes
    if not works_in_steps(turn_start):
        return _listed(attributes, _AGENT_KEYS)
    delegates: list[str] = []
    while name := attributes.get(f"smolagents.managed_agents.{len(delegates)}.name"):
        delegates.append(str(name))
    return dict.fromkeys([*delegates, *re.findall(r"[\w-]+", str(attributes[_SMOLAGENTS_TOOLS]))])


def works_in_steps(turn_start: Step) -> bool:
    """Whether the agent cannot chat: it acts in each step, until it has its task's answer."""
    return _SMOLAGENTS_TOOLS in turn_start.span.attributes


def _requests_with_tools(attributes: dict[str, Any]) -> list[str]:
    return [
        request
        for key in _REQUEST_KEYS
        if key in attributes
        and isinstance(request := attributes[key], str)
        and '"tools"' in request
    ]


def _listed(attributes: dict[str, Any], keys: tuple[str, ...]) -> Tools:
    for key in keys:
        if key in attributes:
            return dict(_read(attributes[key]))
    return {}


def _read(value: Any, depth: int = 0) -> Tools:
    if isinstance(value, str):
        return _read_text(value)
    if depth > _MAX_DEPTH:
        return {}
    if isinstance(value, list):
        return {name: schema for item in value for name, schema in _read(item, depth + 1).items()}
    if not isinstance(value, dict):
        return {}
    if isinstance(name := value.get("name"), str):
        schema = next((value[key] for key in _SCHEMA_KEYS if value.get(key)), None)
        return {name: parse_object(dig(schema, "json") or schema) or None}
    inner = ("function", "data", "toolSpec", "function_declarations", "functionDeclarations")
    return next((_read(value[key], depth + 1) for key in inner if key in value), {})


@lru_cache(maxsize=256)  # Every call of a loop has the same definitions.
def _read_text(text: str) -> Tools:
    value = parse_json(text)
    if isinstance(value, list | dict):
        return _read(value, 1)
    return {text: None} if re.fullmatch(r"[\w.:-]+", text) else {}

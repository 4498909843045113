"""Detects `invalid_tool_call`: a request that breaks its tool's schema, or names no such tool."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import orjson

from hoptrace_analysis.content import answers, payloads, prompt_notes
from hoptrace_analysis.content.tools import Tools
from hoptrace_analysis.errors import did_you_mean
from hoptrace_analysis.findings.answers.evidence import failure_in
from hoptrace_analysis.formatting.humanize import one_line
from hoptrace_analysis.model import Finding, FindingKind, Run, Severity, Step, ToolRequest
from hoptrace_analysis.model.attributes import parse_json
from hoptrace_analysis.text.variables import mask_ids

_TYPES = frozenset(("object", "array", "string", "number", "integer", "boolean", "null"))
_REPEATED_GROUP = re.compile(r"\)[*+{]")  # Such a pattern can take exponential time.
_NAMED_SCHEMAS = ("properties", "$defs", "definitions")
_NOT_SCHEMAS = ("enum", "const", "default", "examples", "required")


class _Fault(NamedTuple):
    description: str
    signature: str  # The same, without the arguments' values.


def detect_invalid_tool_calls(run: Run) -> Iterator[Finding]:
    groups: dict[tuple[str, _Fault], list[tuple[Step, ToolRequest]]] = defaultdict(list)
    for call in (each.step for each in run.calls if each.request):
        requests = answers.answer_of(call).requests
        if not requests or not (offered := prompt_notes.tools_of(call)):
            continue
        for request in requests:
            if problem := _problem(call, request, offered):
                groups[call.turn.subject, problem].append((call, request))
    for (agent, problem), ((call, request), *repeats) in groups.items():
        times = f", {len(repeats) + 1} times" if repeats else ""
        yield Finding(
            INVALID_TOOL_CALL,
            call,
            call,
            f"{agent} called {problem.description}{times}",
            call.end,
            evidence=[step for step, _ in repeats],
            excerpt=f"{request.name}({request.arguments})",
            signature=mask_ids(f"called {problem.signature}"),
        )


def _problem(call: Step, request: ToolRequest, offered: Tools) -> _Fault | None:
    name = request.name
    if name not in offered:
        # An emitter may list only some tools, or a provider may add its own.
        ran = any(r.asked_by is call and not failure_in(r) for r in call.turn.results)
        is_listed = any(re.split(r"[./]", name)[-1] == other or "#" in other for other in offered)
        if not name or ran or is_listed or any(step.transfers_to for step in call.turn.steps):
            return None
        hint = did_you_mean(name, offered)
        fault = f"{one_line(name, 80)}, which it was not offered"
        return _Fault(f"{fault} ({hint})" if hint else fault, fault)
    schema = offered[name]
    if not isinstance(schema, dict) or payloads.output_of(call).is_truncated:
        return None
    arguments = parse_json(request.arguments or "{}")
    if not isinstance(arguments, dict):
        is_json = request.arguments.lstrip().startswith('{"')
        fault = f"{name} with arguments that are not valid JSON"
        return _Fault(fault, fault) if is_json else None
    if violation := _violation(orjson.dumps(schema), arguments):
        fault = f"{name} with arguments that break its schema"
        quoted = one_line(violation.description, 200)
        return _Fault(f"{fault}: “{quoted}”", f"{fault}: {violation.signature}")
    declared = schema.get("properties")
    if isinstance(declared, dict) and "additionalProperties" not in schema:
        # A schema allows any other argument unless it says otherwise, but a function does not.
        unknown = [argument for argument in arguments if argument not in declared]
        if unknown and _led_to_an_error(call):
            fault = f"{name} with an argument that it does not have"
            return _Fault(f"{fault}: “{one_line(unknown[0], 80)}”", fault)
    return None


def _led_to_an_error(call: Step) -> bool:
    has_failed = any(r.asked_by is call and r.error for r in call.turn.results)
    return has_failed or bool(call.parent and call.parent.error)


def _violation(schema: bytes, arguments: dict[str, Any]) -> _Fault | None:
    try:
        error = next(_validator(schema).iter_errors(arguments), None)
    except Exception:  # The schema itself is invalid, so it says nothing about the arguments.
        return None
    if error is None:
        return None
    path = ".".join(map(str, error.absolute_path))
    where = f"{path}: " if path else ""
    # Only this rule's message quotes the schema, and not the arguments.
    rule = error.message if error.validator == "required" else f"breaks `{error.validator}`"
    return _Fault(f"{where}{error.message}", f"{where}{rule}")


@lru_cache(maxsize=512)
def _validator(schema: bytes) -> Any:
    from jsonschema import Draft202012Validator
    from referencing import Registry

    # An empty registry keeps a `$ref` from fetching a URL.
    return Draft202012Validator(_standard(orjson.loads(schema)), registry=Registry())


def _standard(schema: Any) -> Any:
    """Turn a provider's variant, such as Gemini's `STRING` and `nullable`, into JSON Schema."""
    if isinstance(schema, list):
        return [_standard(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    result: dict[str, Any] = {}
    for key, value in schema.items():
        if key in _NAMED_SCHEMAS and isinstance(value, dict):
            result[key] = {name: _standard(item) for name, item in value.items()}
        elif key == "type":
            types = {str(name).lower() for name in (value if isinstance(value, list) else [value])}
            if types <= _TYPES:
                result[key] = sorted(types | {"null"} if schema.get("nullable") else types)
        elif value is not None and not (key == "pattern" and _REPEATED_GROUP.search(str(value))):
            result[key] = value if key in _NOT_SCHEMAS else _standard(value)
    if result.pop("patternProperties", None):
        result.pop("additionalProperties", None)
    return result


INVALID_TOOL_CALL = FindingKind(
    name="invalid_tool_call",
    severity=Severity.MEDIUM,
    title="Invalid tool call",
    advice="Turn on the provider's strict tool calling, or make the tool's description and schema "
    "clearer.",
    detector=detect_invalid_tool_calls,
    wastes_calls=False,
)

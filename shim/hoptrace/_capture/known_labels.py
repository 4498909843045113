"""The attributes of other libraries that are known not to be content.

With `capture_content=False`, only these are exported. A dialect that needs another attribute must
add it here: a test compares the facts of each recording with and without its content.
"""

import functools
import json
import re
from collections.abc import Mapping
from typing import Any

from hoptrace._pricing.conventions import layout_of
from hoptrace._pricing.count_names import field_of_attribute
from hoptrace._pricing.summaries import parse_repr, plain_usage
from hoptrace._protocol import semconv
from hoptrace._protocol.attribute_values import number
from hoptrace._protocol.run_labels import LABEL_PATTERNS

_MAX_LABEL_CHARS = 1024
# Names, ids, kinds and settings. Each line is a regular expression for whole keys.
_LABELS = re.compile(
    "|".join(
        f"(?:{line})"
        for line in [
            r"gen_ai\.(system|operation\.name|provider\.name|conversation\.id|output\.type)",
            r"gen_ai\.(agent|tool|workflow)\.(name|id|type|version)|gen_ai\.tool\.call\.id",
            r"gen_ai\.(request|response)\.(model|id|finish_reasons|service_tier)",
            r"gen_ai\.request\.(max_tokens|temperature|top_p|top_k|stream)",
            r"gen_ai\.(agent\.handoff|transfer)\.target\.name|gen_ai\.transfer\.mode",
            r"gen_ai\.evaluation\.(name|score\.value|score\.label)|gen_ai\.completion\.\d+\.finish_reason",
            r"(gen_ai\.)?openai\.(request|response)\.service_tier|anthropic\.message\.stop_reason",
            r"openinference\.span\.kind|llm\.(model_name|provider|system|finish_reason|request\.type)",
            r"embedding\.model_name|(agent|tool|workflow)\.name|graph\.node\.(id|name|parent_id)",
            r"(input|output)\.mime_type|agent_name|model_name|(recipient|sender)_agent_(type|class)",
            r"traceloop\.(span\.kind|entity\.name|workflow\.name)",
            *(pattern for patterns in LABEL_PATTERNS.values() for pattern in patterns),
            r"ag2\.span\.type|langsmith\.span\.kind|mlflow\.(spanType|llm\.(model|provider))",
            r"ai\.(operationId|telemetry\.functionId|toolCall\.name|model\.(id|provider))",
            r"ai\.response\.(id|model)|haystack\.(component\.(name|type)|tool\.name)",
            r"llm\.\w+\.(id|model|service_tier)|litellm\.cache_hit|tool_name|subagent_type|model",
            r"anthropic\.(response|usage)\.(service_tier|speed|inference_geo)",
            r"langfuse\.observation\.(type|model\.name|level)",
            r"gcp\.vertex\.agent\.(event|invocation|session)_id",
            r"monocle_apptrace\.version|span\.type|entity\.\d\.(name|type)",
            r"(session|user|enduser)\.id|(error|exception)\.type|exception\.escaped",
            r"messaging\.(system|operation(\.type|\.name)?|destination(\.name|_kind)?|message[._]id)",
            r"messaging\.message\.(body\.size|payload_size_bytes)|celery\.(action|task_name|state)",
            r"http\.(route|method|request\.method|status_code|response\.status_code|scheme)",
            r"server\.(address|port)|url\.scheme|network\.protocol\.(name|version)",
            r"rpc\.(system|service|method|response\.status_code)|jsonrpc\.request\.id",
            r"mcp\.(method\.name|protocol\.version|session\.id)|db\.(system(\.name)?|operation(\.name)?)",
            r"code\.(function(\.name)?|namespace|filepath|file\.path|lineno|line\.number)",
            r"hoptrace\.(unsampled_parent|untraced_client|cost_usd|(input|output)\.(size|digest))",
        ]
    )
)
# Counts of tokens and costs, under any library's names. They are kept only if they are numbers.
_AMOUNTS = re.compile(r"(^|\.)(usage|token_count)\.|_tokens$|^(gen_ai|llm|operation)\.(.*\.)?cost")
# The fields of a graph's metadata that say which agent is running. The rest is the user's own.
_GRAPH_FIELDS = (
    "langgraph_checkpoint_ns",
    "langgraph_node",
    "langgraph_step",
    "lc_agent_name",
    "ls_integration",
    "ls_model_name",
    "ls_provider",
    "thread_id",
    "session_id",
    "user_id",
)
_GRAPH_PREFIXES = (
    "traceloop.association.properties",
    "langfuse.observation.metadata",
    "langsmith.metadata",
)
_GRAPH_JSON = ("metadata", "langfuse.observation.metadata")
_AMOUNTS_JSON = ("langfuse.observation.usage_details", "langfuse.observation.cost_details")
_SUMMARIES = (semconv.RESPONSE_SUMMARY, semconv.QUOTED_RESPONSE)
# These are JSON, which the analysis needs whole.
JSON_KEYS = (*_GRAPH_JSON, *_AMOUNTS_JSON, *_SUMMARIES)
# For each tool that passes work on, the argument that names the agent who gets it.
_AGENT_ARGUMENTS = {
    r".*co.?worker": "coworker",
    "Agent|Task": "subagent_type",
    "handoff": "to_agent",
}
_AGENT_IN_REPR = re.compile(r"""current_agent_name='[^'"\\]{1,100}'(?=\)"\}\Z)""")
_EVENT_NAMES = re.compile(r"exception|metadata|gen_ai\.[\w.]+")
_EXCEPTION_NAME = re.compile(
    r"[\w.]*(Error|Exception|Timeout|Interrupt|Command|Exceeded)(?=[:(]|\Z)"
)


def without_content(key: str, value: Any) -> Any:
    """Return the part of an attribute's value that is known not to be content, or None."""
    if key in _SUMMARIES:
        return value
    if key in _GRAPH_JSON:
        return json.dumps(kept) if (kept := _graph_fields(_parse_object(value))) else None
    if isinstance(value, str) and layout_of((key,)).objects and number(value) is None:
        kept = plain_usage(_parse_object(value) or parse_repr(value))
        return json.dumps(kept) if kept else None
    if _is_label_key(key):
        items = value if isinstance(value, list | tuple) else [value]
        return value if all(map(_is_short_scalar, items)) else None
    is_amount = _AMOUNTS.search(key) or (not isinstance(value, str) and field_of_attribute(key))
    return value if is_amount and number(value) is not None else None


def agent_in_input(attributes: Mapping[str, Any]) -> str | None:
    """Reduce a span's input to the name of the agent that it is for, which nothing else gives."""
    text, tool = str(attributes["input.value"]), str(attributes.get("tool.name"))
    for pattern, name in _AGENT_ARGUMENTS.items():
        if re.fullmatch(pattern, tool, re.IGNORECASE):
            arguments = _parse_object(text)
            nested = arguments.get("kwargs")
            agent = (nested if isinstance(nested, dict) else arguments).get(name)
            if isinstance(agent, str) and len(agent) <= 100:
                kept = {name: agent}
                return json.dumps({"kwargs": kept} if isinstance(nested, dict) else kept)
    match = _AGENT_IN_REPR.search(text[-200:])
    return match[0] if match else None


def event_name(name: str) -> str:
    """Some libraries use a log message as an event's name."""
    return name if _EVENT_NAMES.fullmatch(name) else "event"


def exception_name(description: str) -> str:
    """Return the name of the exception that a span's status starts with, or ""."""
    match = _EXCEPTION_NAME.match(description)
    return match[0] if match else ""


@functools.lru_cache(maxsize=4096)
def _is_label_key(key: str) -> bool:
    prefix, _, name = key.rpartition(".")
    return (prefix in _GRAPH_PREFIXES and name in _GRAPH_FIELDS) or bool(_LABELS.fullmatch(key))


def _is_short_scalar(value: object) -> bool:
    return isinstance(value, int | float) or (
        isinstance(value, str) and len(value) <= _MAX_LABEL_CHARS
    )


def _graph_fields(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: fields[name] for name in _GRAPH_FIELDS if isinstance(fields.get(name), str | int)}


def _parse_object(text: object) -> dict[str, Any]:
    try:
        value = json.loads(text) if isinstance(text, str) else None
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}

"""The attributes of other libraries that are known not to be content.

With `capture_content=False`, only these are exported. A dialect that needs another attribute must
add it here: a test compares the facts of each recording with and without its content.
"""

import functools
import json
import re
from typing import Any

from hoptrace._protocol.attribute_values import number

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
            r"traceloop\.association\.properties\.(user_id|session_id)",
            r"langfuse\.(observation\.(type|model\.name|level)|user\.id|session\.id|environment)",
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
            r"hoptrace\.(unsampled_parent|cost_usd|(input|output)\.(size|digest))",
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
)
_GRAPH_PREFIXES = ("traceloop.association.properties", "langfuse.observation.metadata")
_GRAPH_JSON = ("metadata", "langfuse.observation.metadata")
_AMOUNTS_JSON = ("langfuse.observation.usage_details", "langfuse.observation.cost_details")
# These are JSON, which the analysis needs whole.
JSON_KEYS = (*_GRAPH_JSON, *_AMOUNTS_JSON)
_EVENT_NAMES = re.compile(r"exception|metadata|gen_ai\.[\w.]+")
_EXCEPTION_NAME = re.compile(
    r"[\w.]*(Error|Exception|Timeout|Interrupt|Command|Exceeded)(?=[:(]|\Z)"
)


def without_content(key: str, value: Any) -> Any:
    """Return the part of an attribute's value that is known not to be content, or None."""
    if key in JSON_KEYS:
        fields = _parse_object(value)
        kept = _numbers_in(fields) if key in _AMOUNTS_JSON else _graph_fields(fields)
        return json.dumps(kept) if kept else None
    if _is_label_key(key):
        items = value if isinstance(value, list | tuple) else [value]
        return value if all(map(_is_short_scalar, items)) else None
    return value if _AMOUNTS.search(key) and number(value) is not None else None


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


def _numbers_in(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _numbers_in(value) if isinstance(value, dict) else value
        for name, value in fields.items()
        if isinstance(value, dict | int | float)
    }


def _parse_object(text: object) -> dict[str, Any]:
    try:
        value = json.loads(text) if isinstance(text, str) else None
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}

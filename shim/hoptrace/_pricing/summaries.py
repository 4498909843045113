"""Reduces a provider's response to its *summary*: all that decides its price, and no content.

The shim stores a summary as JSON in `hoptrace.response`, so these keys must not change:

- `usage`: the response's usage objects, by the names that they have in it
- `id`, `model`, `request_model`, `service_tier` and `url`
- `tools`: how often each built-in tool ran, by its unit's name in genai-prices
- `earlier`: the summaries of earlier requests that the same span covers
- `is_replayed`, `is_lookup`: as in `ModelRequest`
- `is_open`: the span ended before its response had been read
"""

import ast
import enum
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from hoptrace._pricing.count_names import field_of_attribute
from hoptrace._protocol.attribute_values import response_id_in

Summary = dict[str, Any]
LANGCHAIN_IDS = ("lc_", "run-")  # It gives its messages ids that are not the provider's.
_USAGE_KEYS = ("usage", "usage_metadata", "usageMetadata", "token_usage", "tokenUsage")
# Where responses, stream events and frameworks' messages keep the part that has the usage.
_WRAPPERS = frozenset(
    str.split(
        "response message kwargs generations replies meta response_metadata llm_output raw "
        "metadata interaction delta result anthropic bedrock google vertex openrouter x_groq"
    )
)
_METADATA_KEYS = ("response_metadata", "llm_output")
_LABELS = {
    "id": ("id", "response_id", "responseId"),
    "model": ("model", "model_name", "model_version", "modelVersion"),
    "service_tier": ("service_tier", "serviceTier"),
}
# The only text that a usage object keeps.
_USAGE_LABELS = frozenset(
    str.split(
        "type model modality ttl speed inference_geo service_tier serviceTier traffic_type "
        "trafficType"
    )
)
_BUILT_IN_TOOLS = {
    "web_search_call": "web_searches",
    "file_search_call": "storage_searches",
    "code_interpreter_call": "code_executions",
    "image_generation_call": "generated_images",
}
_MAX_DEPTH = 7
_MAX_LABEL_CHARS = 200
_MAX_REPR_CHARS = 4000
_LABELS_BEFORE_CHARS = 300
_REPR_START = re.compile(r"\b(?:token_)?usage(?:_metadata)?(?:=|': )(?=\w*[({])")
_REPR_ID = re.compile(r"\),\s+id='([\w.:-]{1,200})'")
_REPR_LABEL = re.compile(r"\b(model|service_tier)(?:=|': )'([\w./:@-]{1,200})'")


def summarise(response: object) -> Summary:
    """Summarise a response or a stream's event, which is an object or parsed JSON."""
    summary: Summary = {}
    for name, part in _parts(response, "", 0):
        found = {key: _plain(_get(part, key), 0) for key in (*_USAGE_KEYS, "billed_units")}
        usages = {key: usage for key, usage in found.items() if usage and isinstance(usage, dict)}
        if usages:
            summary["usage"] = usages | summary.get("usage", {})
        if usages or name in ("", *_METADATA_KEYS):
            summary = _labels(part) | summary
        if usages and (tools := _count_tools(part)):
            summary["tools"] = tools
    return summary


def summarise_counts(source: object) -> Summary:
    """Summarise a bare usage object, or a response with its counts at the top, such as Ollama's."""
    fields = _fields(source)
    counts = {
        key: _plain(value, 1)
        for key, value in fields.items()
        if isinstance(key, str) and (key.endswith("eval_count") or field_of_attribute(key))
    }
    if not counts:
        return {}
    return {"usage": {"usage": counts if "eval_count" in counts else _plain(source, 0)}}


def summarise_repr(text: str) -> Summary:
    """Summarise the Python `repr` of a response. Its usage comes after any text that it quotes."""
    starts = list(_REPR_START.finditer(text))
    usage = parse_repr(text[starts[-1].end() :][:_MAX_REPR_CHARS]) if starts else {}
    if not usage:
        return {"id": response_id} if (response_id := response_id_in(text)) else {}
    # Only the fields that follow any quoted text can be trusted to be the response's own.
    labels = dict(_REPR_LABEL.findall(text[max(starts[-1].start() - _LABELS_BEFORE_CHARS, 0) :]))
    if match := _REPR_ID.search(text, starts[-1].end()):
        labels["id"] = match[1]
    return {"usage": {"usage": usage}} | labels


def parse_repr(text: str) -> dict[str, Any]:
    """Parse the usage object whose `repr` starts `text`. Nothing in it is run."""
    depth = 0
    for bracket in re.finditer(r"[(){}]", text):
        depth += 1 if bracket[0] in "({" else -1
        if depth == 0:
            source = re.sub(r"<[\w.]+: ('\w*')>", r"\1", text[: bracket.end()])  # An enum's value.
            try:
                value = _plain(_literal(ast.parse(source, mode="eval").body), 0)
            except (SyntaxError, ValueError, RecursionError, MemoryError):
                break
            return value if isinstance(value, dict) else {}
    return {}


def _literal(node: ast.expr | None) -> Any:
    if isinstance(node, ast.Call):
        return {each.arg: _literal(each.value) for each in node.keywords}
    if isinstance(node, ast.Dict):
        return {str(_literal(k)): _literal(v) for k, v in zip(node.keys, node.values, strict=True)}
    if isinstance(node, ast.List):
        return list(map(_literal, node.elts))
    return node.value if isinstance(node, ast.Constant) else None


def _parts(value: Any, name: str, depth: int) -> Iterator[tuple[str, Any]]:
    """Yield the response and each wrapper in it, with its name."""
    while isinstance(value, list | tuple):
        value = value[0] if value else None
    if value is None or isinstance(value, str | bytes | int | float) or depth > _MAX_DEPTH:
        return
    yield name, value
    for key in sorted(_WRAPPERS.intersection(value) if isinstance(value, Mapping) else _WRAPPERS):
        if name == "" or isinstance(value, Mapping) or key in _METADATA_KEYS or key == "message":
            yield from _parts(_get(value, key), key, depth + 1)


def _get(value: Any, key: str) -> Any:
    if isinstance(value, Mapping):
        return value.get(key)
    try:
        return getattr(value, key, None)
    except Exception:
        return None


def _labels(part: Any) -> Summary:
    labels = {}
    for label, keys in _LABELS.items():
        for key in keys:
            value = _get(part, key)
            value = value.get("type") if isinstance(value, dict) else value  # As Bedrock's tier is.
            if isinstance(value, str) and value and not value.startswith(LANGCHAIN_IDS):
                labels[label] = value[:_MAX_LABEL_CHARS]
                break
    return labels


def _count_tools(part: Any) -> dict[str, int]:
    tools: Counter[str] = Counter()
    for item in _items(part, "output") or _items(part, "content"):
        unit = _BUILT_IN_TOOLS.get(str(_get(item, "type")))
        # Opening a page, or searching within it, is free.
        if unit and _get(_get(item, "action"), "type") in (None, "search"):
            tools[unit] += 1
    for candidate in _items(part, "candidates"):
        grounding = _get(candidate, "grounding_metadata") or _get(candidate, "groundingMetadata")
        queries = _items(grounding, "web_search_queries") or _items(grounding, "webSearchQueries")
        tools["web_searches"] += len(queries)
    return dict(+tools)


def _items(part: Any, key: str) -> list[Any]:
    return value if isinstance(value := _get(part, key), list) else []


def _fields(value: Any) -> Mapping[Any, Any]:
    if isinstance(value, Mapping):
        return value
    if hasattr(type(value), "model_fields"):  # Pydantic, which keeps unknown fields apart.
        return {**vars(value), **(getattr(value, "__pydantic_extra__", None) or {})}
    names = (name for name in dir(value) if name[0].islower())
    return {name: item for name in names if not callable(item := _get(value, name))}


def plain_usage(usage: object) -> Any:
    """Copy a usage object as plain data, with only its numbers and known labels."""
    return _plain(usage, 0)


def _plain(value: Any, depth: int) -> Any:
    if value is None or isinstance(value, bool | bytes | str) or depth > _MAX_DEPTH:
        return None
    if isinstance(value, int | float):
        return value
    if isinstance(value, list | tuple):
        return [each for item in value if (each := _plain(item, depth + 1))] or None
    plain = {}
    for key, item in _fields(value).items():
        item = item.value if isinstance(item, enum.Enum) else item
        is_label = isinstance(item, str) and key in _USAGE_LABELS
        if (item := item[:_MAX_LABEL_CHARS] if is_label else _plain(item, depth + 1)) is not None:
            plain[str(key)] = item
    return plain or None

"""Reads what a span's attributes say about a model call, whichever emitter wrote them.

The spending cap reads spans as they end, and the analysis reads stored ones. Both use this module.
"""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from hoptrace._pricing.count_names import field_of_attribute, words_of
from hoptrace._pricing.counts import option, read_counts, read_usage_object
from hoptrace._pricing.responses import read_summary
from hoptrace._pricing.summaries import (
    LANGCHAIN_IDS,
    Summary,
    parse_repr,
    summarise,
    summarise_repr,
)
from hoptrace._pricing.usage import ModelRequest, Usage, merge
from hoptrace._protocol import semconv
from hoptrace._protocol.attribute_values import count, text

ParseJson = Callable[[str], Any]
_CONVENTIONS = ("gen_ai.usage.", "llm.token_count.")
# For each label of a request: the conventions' keys, and then a pattern for any emitter's.
_LABELS = {
    "provider": (
        (semconv.PROVIDER, "gen_ai.system", "llm.provider", "llm.system"),
        r"(.*\.)?(llm|model)[._]provider|.*\.ls_provider",
    ),
    "request_model": (
        (semconv.REQUEST_MODEL, "llm.request.model_name"),
        r"(?!device|host|hw)(.*\.)?model([._]?(name|id|Name|Id))?",
    ),
    "response_model": (
        (semconv.RESPONSE_MODEL, "llm.model_name", "embedding.model_name"),
        r".*\.response\.model(_name)?|decision\.model_name",
    ),
    "response_id": ((semconv.RESPONSE_ID,), r"ai\.response\.id"),
    "url": (("url.full", "server.address"), r"gen_ai\.openai\.api_base"),
    "service_tier": ((), r"(?!.*request\.)(.*\.)?service_tier"),
    "speed": ((), r"((gen_ai|anthropic)\.(response|usage)\.)?speed"),
    "region": ((), r"(?!.*request\.)(.*\.)?inference_geo"),
}
_OPTIONS = ("service_tier", "speed", "region")
_OBJECT_KEY = re.compile(r"(.*\.)?(\w*[uU]sage(_?(details|metadata|object))?|cost(_details)?)")
_RESPONSE_WORDS = {"output", "outputs", "completion", "response", "result"}
_OWN_RESPONSES = (semconv.OUTPUT, semconv.QUOTED_RESPONSE)
_STOP_REASONS = ("anthropic.message.stop_reason", "llm.finish_reason", semconv.FINISH_REASONS)
_KIND_KEY = re.compile(r"(operation\.name|\.kind|[.n][tT]ype)$")
_PLACEHOLDER_TOKENS = 10


class Layout(NamedTuple):
    """Which of a span's attributes hold what."""

    counts: tuple[tuple[str, str], ...]  # Each with the field that it counts.
    objects: tuple[str, ...]  # These may hold a usage object.
    responses: tuple[str, ...]  # These may hold a whole response.
    labels: tuple[tuple[str, tuple[str, ...]], ...]
    keys: tuple[str, ...]  # Of the counts and the objects.


@lru_cache(maxsize=1024)
def layout_of(keys: tuple[str, ...]) -> Layout:
    """An emitter writes few distinct sets of keys, so this is cached."""
    foreign = [key for key in keys if not key.startswith("hoptrace.") or ".usage." in key]
    foreign.sort(key=lambda key: (not key.startswith(_CONVENTIONS), key.count("."), key))
    flat = [key for key in foreign if not re.search(r"\.\d+\.", key)]
    labels = (
        (label, (*(k for k in known if k in keys), *(k for k in flat if re.fullmatch(pattern, k))))
        for label, (known, pattern) in _LABELS.items()
    )
    counts = tuple((key, field) for key in flat if (field := field_of_attribute(key)))
    objects = tuple(key for key in flat if _OBJECT_KEY.fullmatch(key))
    summary = [semconv.RESPONSE_SUMMARY] if semconv.RESPONSE_SUMMARY in keys else []
    return Layout(
        counts,
        objects,
        tuple(key for key in (*flat, *_OWN_RESPONSES) if key in keys and _may_hold_response(key)),
        tuple((label, found) for label, found in labels if found),
        tuple(dict.fromkeys((*dict(counts), *objects, *summary))),
    )


def _may_hold_response(key: str) -> bool:
    *_, last = words = ["", *words_of(key)]
    return (
        last in _RESPONSE_WORDS or key == "output.value" or words[-2:] == ["provider", "metadata"]
    )


def read_attributes(
    attributes: Mapping[str, Any],
    emitter: str,
    excluded: Iterable[str] = (),
    parse_json: ParseJson = json.loads,
) -> ModelRequest:
    """Read a span's counts and usage objects, but not any response that it has recorded.

    `excluded` names the parts that this emitter leaves out of its input and output counts.
    """
    layout = layout_of(tuple(attributes))
    labels = {
        label: value.strip('"')  # MLflow writes every value as JSON.
        for label, keys in layout.labels
        if (value := text(attributes, *keys))
    }
    model = labels.get("response_model") or labels.get("request_model")
    counts = [(key, field, attributes[key]) for key, field in layout.counts]
    request = read_counts(counts, model, excluded)
    for key in layout.objects:
        if usage := _parse_object(attributes[key], parse_json):
            usage = {"cost": usage} if "cost" in key.rpartition(".")[2] else usage
            request = _combine(request, read_usage_object(usage, key, model, excluded), key)
    for label, written in labels.items():
        if value := option(written) if label in _OPTIONS else written:
            setattr(request, label, value)
    if request.response_id and request.response_id.startswith(LANGCHAIN_IDS):
        request.response_id = None
    if request.url:
        is_known = request.url.lower() not in ("unknown", "none")
        request.url = location(request.url, count(attributes, "server.port")) if is_known else None
    if request.request_model == request.response_model and semconv.REQUEST_MODEL not in attributes:
        request.request_model = None
    request.emitter = emitter
    summary = attributes.get(semconv.RESPONSE_SUMMARY)
    if summary and (summary := _parse_object(summary, parse_json)):
        request = _with_summary(request, summary)
    return request


def read_model_call(
    attributes: Mapping[str, Any],
    emitter: str,
    excluded: Iterable[str] = (),
    parse_json: ParseJson = json.loads,
) -> ModelRequest:
    """Read all that the span of a model call says, including the response that it has recorded."""
    request = read_attributes(attributes, emitter, excluded, parse_json)
    if semconv.RESPONSE_SUMMARY not in attributes and emitter != semconv.SCOPE:
        key, summary = recorded_response(attributes, parse_json)
        if summary:
            request = _combine(request, read_summary(summary, key, request.model), key)
    usage = request.usage
    if usage.output is None and usage.input is not None and _is_embedding(attributes):
        request.usage = usage._replace(output=0)
    return request


def recorded_response(
    attributes: Mapping[str, Any], parse_json: ParseJson = json.loads, needs_usage: bool = False
) -> tuple[str, Summary]:
    """Return the attribute that holds a response, and the response's summary."""
    best: tuple[str, Summary] = "", {}
    quoted = attributes.get(semconv.QUOTED_RESPONSE)
    if quoted and (quoted := _parse_object(quoted, parse_json)):
        return semconv.QUOTED_RESPONSE, quoted
    for key in layout_of(tuple(attributes)).responses:
        value = attributes[key]
        if isinstance(value, str):
            has_usage = "usage" in value or "Usage" in value
            if not has_usage and (needs_usage or '"id"' not in value):
                continue
            parsed = _parse(value, parse_json)
            if parsed is None or isinstance(parsed, str):
                summary = summarise_repr(parsed or value)
            else:
                raw = parsed.get("raw") if isinstance(parsed, dict) else None
                quoted = summarise_repr(raw) if isinstance(raw, str) else {}
                summary = summarise(parsed) | quoted
        else:
            summary = summarise(value)
        if "usage" in summary:
            return key, summary
        best = (key, summary) if summary and not best[1] else best
    return best


def _with_summary(request: ModelRequest, summary: Summary) -> ModelRequest:
    """The shim has taken this summary from the client itself, so it outranks the other counts."""
    response = read_summary(summary, semconv.RESPONSE_SUMMARY, request.model)
    if response.response_model and response.response_model != request.response_model:
        request.request_model = request.request_model or request.response_model
    if response.usage.is_reported:
        request.usage, request.units, request.unread = Usage(), {}, {}
    merged = merge([response, request])
    merged.emitter, merged.is_lookup = request.emitter, response.is_lookup
    return merged


def _combine(request: ModelRequest, other: ModelRequest, key: str) -> ModelRequest:
    """Add a usage object to what the span's counts say. It may also be of some other call."""
    ours, theirs = request.usage, other.usage
    if ours.is_reported and theirs.is_reported and not _share_a_count(ours, theirs):
        if (theirs.output or 0) > (ours.output or 0) or (theirs.input or 0) > (ours.input or 0):
            request.unread[key] = (theirs.input or 0) + (theirs.output or 0)
        return request
    merged = merge([request, other])
    if theirs.output is not None and ours.output != theirs.output and not request.is_replayed:
        merged.usage = merge([other, request]).usage  # The provider knows best.
    return merged


def _share_a_count(ours: Usage, theirs: Usage) -> bool:
    is_empty = not any(ours[:2]) or not any(theirs[:2])
    return is_empty or ours.input == theirs.input or ours.output == theirs.output


def only_counts_tokens(span_name: str) -> bool:
    """Whether the span is of a request that measures a prompt, which is free."""
    return span_name.endswith(("count_tokens", "countTokens", "CountTokens"))


def location(address: str, port: int | None = None) -> str:
    """Reduce a URL or a host to its host, its port unless that is the usual one, and its path."""
    host, slash, path = address.split("://")[-1].partition("?")[0].partition("/")
    host = host.rpartition("@")[2].lower().removesuffix(":443")
    has_port = port in (None, 443) or host.endswith(f":{port}")
    return f"{host}{'' if has_port else f':{port}'}{slash}{path}"[:200]


def without_placeholder_output(usage: Usage, attributes: Mapping[str, Any], is_ok: bool) -> Usage:
    """Treat the output count of an abandoned Anthropic stream as unknown.

    A stream starts by reporting a token or so of output, and only gives the real count at its end.
    """
    has_ended = is_ok or any(attributes.get(key) for key in _STOP_REASONS)
    if has_ended or usage.output is None or usage.output >= _PLACEHOLDER_TOKENS:
        return usage
    return usage._replace(output=None)


def _is_embedding(attributes: Mapping[str, Any]) -> bool:
    kinds = (value for key, value in attributes.items() if _KIND_KEY.search(key))
    return any("embed" in str(kind).lower() for kind in kinds)


def _parse(value: str, parse_json: ParseJson) -> Any:
    try:
        return parse_json(value)
    except (ValueError, RecursionError):
        return None


def _parse_object(value: object, parse_json: ParseJson) -> dict[str, Any]:
    if isinstance(value, str):
        value = _parse(value, parse_json) or parse_repr(value[:8000])
    return value if isinstance(value, dict) else {}

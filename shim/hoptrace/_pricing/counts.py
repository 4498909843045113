"""Turns the counts that an emitter or a provider gives into usage, and checks that they add up."""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import combinations
from typing import Any

from hoptrace._pricing.count_names import UNREAD, field_of, words_of
from hoptrace._pricing.usage import Iteration, ModelRequest, Usage
from hoptrace._protocol.attribute_values import MAX_COUNT, number

_TICKS_PER_USD = 1e10  # xAI's unit of cost.
_LIFETIMES = frozenset(("cache_write_5m", "cache_write_30m", "cache_write_1h", "cache_write_12h"))
# Most calls have no other counts than these, which are all a part of `Usage`.
_USUAL_FIELDS = frozenset(("input", "output", "total", "cache_read", "cache_write", "reasoning"))
# What a count of input or output may have left out. Only the total can show that it did.
_INPUT_PARTS = ("cached", "input_tier", "input_audio_tokens")
_OUTPUT_PARTS = ("reasoning", "output_tier", "output_audio_tokens")
ALL_PARTS = (*_INPUT_PARTS, *_OUTPUT_PARTS)
# Anthropic's and Bedrock's APIs leave these out of their input count.
_RAW_CACHE_FIELDS = frozenset(
    (
        *("cache_read_input_tokens", "cache_creation_input_tokens"),
        *("cacheReadInputTokens", "cacheWriteInputTokens"),
    )
)
_LABEL_FIELDS = ("modality", "ttl", "type")
_STANDARD = (
    *("default", "standard", "normal", "auto", "on_demand", "global"),
    *("not_available", "unspecified"),
)
Count = tuple[str, str, object]  # Its name, the field that it counts, and its value.


def read_counts(
    counts: Iterable[Count], model: str | None = None, excluded: Iterable[str] = ()
) -> ModelRequest:
    """Read counts, of which the first for each field wins.

    `excluded` names the parts that the input and output are known to leave out.
    """
    unread: dict[str, float] = {}
    fields: dict[str, Any] = {}
    names: dict[str, str] = {}
    for name, field, value in counts:
        amount = value if type(value) is int else number(value)
        if amount is None or not 0 <= amount <= MAX_COUNT:
            continue
        if amount > fields.get(field, amount) or (field == UNREAD and amount):
            if "cost" not in field:
                unread[name] = amount
        elif field not in fields and field != UNREAD and ("cost" in field or amount % 1 == 0):
            fields[field], names[field] = amount if "cost" in field else int(amount), name
    request = ModelRequest(_usage(fields, set(excluded), model), unread=unread)
    if fields.get("total") and fields["total"] not in request.usage.parts_and_sums():
        request.unread[names["total"]] = fields["total"]
    if len(fields) > 2 or not request.usage.is_reported:
        request.service_tier = _tier_in(tuple(names.values()))
        if not _USUAL_FIELDS.issuperset(fields):
            _read_other_fields(request, fields, names)
    return request


def _usage(fields: dict[str, int], excluded: set[str], model: str | None) -> Usage:
    get = fields.get
    input, output, total = get("input"), get("output"), get("total")
    # LangChain sets its general count to zero when it has one for each lifetime.
    cache_write = get("cache_write")
    if not cache_write and not _LIFETIMES.isdisjoint(fields):
        cache_write = sum(get(each, 0) for each in _LIFETIMES) or cache_write
    cached = (get("cache_read") or 0) + (cache_write or 0)
    reasoning = get("reasoning", get("thoughts"))
    if "uncached" in fields and (input or 0) < fields["uncached"] + cached:
        input, excluded = fields["uncached"] + cached, excluded - {"cached"}
    if input is not None:
        input += get("tool_input", 0)
    if get("thoughts") and total != (input or 0) + (output or 0):
        output = (output or 0) + fields["thoughts"]  # Gemini counts them apart.
    if total and (input is None) != (output is None) and total >= (known := input or output or 0):
        input, output = (total - known, output) if input is None else (input, total - known)
    if input is not None and output is not None and (total or excluded or "reasoning" in fields):
        parts = {**fields, "cached": cached, "reasoning": get("reasoning", 0)}
        excluded |= {"reasoning"} if output < parts["reasoning"] else set()
        if total and total > input + output:
            excluded = _parts_that_fill(total - input - output, parts) or excluded
        if excluded:
            input += sum(parts.get(each, 0) for each in _INPUT_PARTS if each in excluded)
            output += sum(parts.get(each, 0) for each in _OUTPUT_PARTS if each in excluded)
        if total and total > input + output and not reasoning and "gemini" in (model or "").lower():
            output, reasoning = total - input, total - input - output  # The rest is thinking.
    return Usage(input, output, get("cache_read"), cache_write, get("cache_write_1h"), reasoning)


def _parts_that_fill(remainder: int, parts: Mapping[str, int]) -> set[str] | None:
    present = [each for each in (*_OUTPUT_PARTS, *_INPUT_PARTS) if parts.get(each)]
    choices = (each for size in range(len(present)) for each in combinations(present, size + 1))
    return next(
        (set(each) for each in choices if sum(map(parts.__getitem__, each)) == remainder), None
    )


def _read_other_fields(
    request: ModelRequest, fields: dict[str, Any], names: dict[str, str]
) -> None:
    get = fields.get
    request.reported_cost_usd = (
        float(get("cost") or get("cost_ticks", 0) / _TICKS_PER_USD)
        or float(get("input_cost", 0) + get("output_cost", 0))
        or None
    )
    # LangChain sets a cost of zero on an answer from its own cache.
    request.is_replayed = (
        get("cost") == 0
        and names["cost"].endswith(".total_cost")
        and (not names["cost"].startswith("gen_ai."))
    )
    for field, amount in fields.items():
        if amount and (field.endswith(("_tokens", "_searches")) or field == "cache_write_12h"):
            request.units[field] = amount
    for modality in ("audio", "image", "video"):
        if amount := get(f"tool_{modality}"):
            unit = f"input_{modality}_tokens"
            request.units[unit] = request.units.get(unit, 0) + amount
    if get("compaction_input") or get("compaction_output"):
        usage = Usage(get("compaction_input", 0), get("compaction_output", 0))
        request.iterations = (Iteration(None, usage),)
    if not request.usage.is_reported and get("cost_part") and not request.reported_cost_usd:
        request.unread[names["cost_part"]] = fields["cost_part"]


@lru_cache(maxsize=1024)
def _tier_in(names: tuple[str, ...]) -> str | None:
    """LangChain names the service tier in its counts."""
    return next((tier for name in names for tier in ("priority", "flex") if tier in name), None)


def read_usage_object(
    usage: Mapping[str, Any], name: str, model: str | None = None, excluded: Iterable[str] = ()
) -> ModelRequest:
    """Read a provider's or a framework's usage object, which is called `name` in reports."""
    if isinstance(billed := usage.get("billed_units"), dict) and billed:  # Cohere bills only these.
        usage = billed
    is_raw = "prompt_tokens" not in usage and not _RAW_CACHE_FIELDS.isdisjoint(usage)
    if is_raw and usage.keys().isdisjoint(("total", "total_tokens")):
        excluded = ("cached",)
    # Shorter paths first: `input_tokens` before `details.input_tokens`.
    paths = sorted(_numbers(usage, ""), key=lambda each: each[0].count("."))
    counts = ((f"{name}.{path}", field, n) for path, n in paths if (field := field_of(path)))
    request = read_counts(counts, model, excluded)
    tier = usage.get("service_tier") or usage.get("serviceTier")
    traffic = usage.get("traffic_type") or usage.get("trafficType")
    request.service_tier = option(tier) or option(traffic) or request.service_tier
    request.speed, request.region = option(usage.get("speed")), option(usage.get("inference_geo"))
    if isinstance(iterations := usage.get("iterations"), list):
        request.iterations = tuple(_iterations(iterations, request, f"{name}.iterations"))
        if "prompt_tokens" in usage and request.iterations:  # LiteLLM has added them up already.
            request.iterations = ()
    return request


def option(value: object) -> str | None:
    """Normalise a service tier, a speed or a region. Return None for the standard one."""
    words = words_of(value) if isinstance(value, str) else []
    name = "_".join(words).removeprefix("traffic_type_").removeprefix("service_tier_")
    return None if not name or name in _STANDARD else name.removeprefix("on_demand_")[:40]


def _iterations(entries: list[Any], request: ModelRequest, name: str) -> Iterator[Iteration]:
    """Yield the entries of Anthropic's `iterations` that its top-level counts leave out."""
    sampled = 0
    for entry in entries:
        if isinstance(entry, dict):
            usage = read_usage_object({**entry, "iterations": None}, name).usage
            if entry.get("type") in ("message", "fallback_message"):
                sampled += usage.output or 0
            else:
                model = entry.get("model")
                yield Iteration(model if isinstance(model, str) else None, usage)
    if sampled > (request.usage.output or 0):  # Such as an attempt before a fallback.
        request.unread[f"{name}.output_tokens"] = sampled


def _numbers(value: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, object]]:
    """Yield each number with its path. An entry of a list is named by its label."""
    for key, item in value.items():
        if isinstance(item, dict) and prefix.count(".") < 4:
            yield from _numbers(item, f"{prefix}{key}.")
        elif isinstance(item, list) and key != "iterations" and prefix.count(".") < 4:
            for entry in item:
                if isinstance(entry, dict):
                    label = next((entry[each] for each in _LABEL_FIELDS if each in entry), "")
                    yield from _numbers(entry, f"{prefix}{key}.{label}.")
        elif type(item) in (int, float):
            yield f"{prefix}{key}", item

"""Asks genai-prices what a usage object's unread fields mean.

Its extractors know each provider's own units, such as citations, pages and seconds of audio. They
are not used for the common counts, because they need to be told the provider and its API, skip
unknown fields in silence, and take a second to load.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

from hoptrace._pricing.usage import ModelRequest

# These are in `Usage`, and the rest of what an extractor finds are units.
_IN_USAGE = (
    *("input_tokens", "output_tokens", "output_reasoning_tokens", "cache_read_tokens"),
    *("cache_write_tokens", "cache_write_5m_tokens", "cache_write_1h_tokens"),
)


def read_unread(request: ModelRequest, usage: dict[str, Any], name: str) -> None:
    """Read `usage` with the extractor that knows the most of its unread fields, if one does."""
    unread = {key.removeprefix(f"{name}.") for key in request.unread}
    for extractor, paths in sorted(_extractors(), key=lambda each: -len(each[1] & unread)):
        if not paths & unread:
            return
        response: Any = usage
        for key in reversed(_path(extractor.root)):
            response = {key: response}
        try:
            found = vars(extractor.extract(response)[1])
        except ValueError:  # It lacks a field that this API always has.
            continue
        request.usage = request.usage._replace(
            input=found.get("input_tokens", request.usage.input),
            output=found.get("output_tokens", request.usage.output),
        )
        request.units |= {
            unit: float(n) for unit, n in found.items() if n and unit not in _IN_USAGE
        }
        for path in paths:
            request.unread.pop(f"{name}.{path}", None)
        return


@cache
def _extractors() -> list[tuple[Any, set[str]]]:
    from genai_prices.data_snapshot import get_snapshot

    providers = get_snapshot().providers
    extractors = (each for provider in providers for each in provider.extractors or ())
    return [(each, set(_paths(each))) for each in extractors]


def _paths(extractor: Any) -> Iterator[str]:
    return (".".join(map(str, _path(mapping.path))) for mapping in extractor.mappings)


def _path(path: Any) -> list[Any]:
    return [path] if isinstance(path, str) else list(path)

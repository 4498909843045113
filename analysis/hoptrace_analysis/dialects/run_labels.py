"""A run's session, user and environment, under every emitter's names."""

import re
from collections.abc import Collection
from functools import lru_cache

from hoptrace._protocol.run_labels import LABEL_PATTERNS
from hoptrace_analysis.model import Step
from hoptrace_analysis.model.attributes import text, unquoted
from hoptrace_analysis.model.span import Span


def applies_to(scope: str, keys: Collection[str]) -> bool:
    return bool(_keys_by_label(tuple(keys)))


def read(span: Span, step: Step) -> None:
    for label, keys in _keys_by_label(tuple(span.attributes)).items():
        setattr(step, label, _value(span.attributes, keys))


def of_process(span: Span, label: str) -> str | None:
    """The label's value in the span's resource."""
    keys = _keys_by_label(tuple(span.resource)).get(label)
    return _value(span.resource, keys) if keys else None


def listed_tags(names: object) -> dict[str, str] | None:
    """Other tracers' tags are only names, so each gets the value `true`."""
    return dict.fromkeys(map(str, names), "true") if isinstance(names, list) and names else None


def _value(attributes: dict[str, object], keys: list[str]) -> str | None:
    return unquoted(text(attributes, *keys)) or None


@lru_cache(maxsize=1024)
def _keys_by_label(keys: tuple[str, ...]) -> dict[str, list[str]]:
    short = [key for key in keys if not key.startswith(("llm.input_", "llm.output_"))]
    found = {
        label: [key for pattern in patterns for key in short if re.fullmatch(pattern, key)]
        for label, patterns in LABEL_PATTERNS.items()
    }
    return {label: matches for label, matches in found.items() if matches}

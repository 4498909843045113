"""hoptrace's tags, on spans that its shim did not write."""

from collections.abc import Collection

from hoptrace._protocol.semconv import TAG_PREFIX
from hoptrace_analysis.model import Step
from hoptrace_analysis.model.span import Span


def applies_to(scope: str, keys: Collection[str]) -> bool:
    return any(key.startswith(TAG_PREFIX) for key in keys)


def read(span: Span, step: Step) -> None:
    items = span.attributes.items()
    step.tags = {k.removeprefix(TAG_PREFIX): str(v) for k, v in items if k.startswith(TAG_PREFIX)}

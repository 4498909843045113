"""Refuses a record with fields that its reader would drop, since it may be in a similar format."""

import re
from collections.abc import Set
from typing import Any

from hoptrace_collector.importers.results import FORMAT_HINT
from hoptrace_collector.otlp.decoded import BadSpanError

# A field with a word that starts like one of these probably holds something that a span needs.
_SPAN_DATA = re.compile(
    r"(?:(?<![A-Za-z])|(?=[A-Z]))(?i:parent|time|start|duration|status|code|error|kind|attr|tag"
    r"|event|logs|link|ref|span|scope|resource|usage|cost|token|model|input|output)"
)
_EMPTY: tuple[object, ...] = (None, "", [], {})


def check_all_known(record: Any, known: Set[str], owner: str) -> None:
    """For a format with a fixed list of fields. `owner` names it in the message."""
    if not record.keys() <= known:
        _refuse_first([key for key in record if key not in known], record, owner)


def check_no_span_data(record: Any, known: Set[str], owner: str) -> None:
    """For a format whose readers are meant to ignore the fields that later versions add."""
    if not record.keys() <= known:
        unknown = [key for key in record if key not in known and _SPAN_DATA.search(key)]
        _refuse_first(unknown, record, owner)


def _refuse_first(keys: list[str], record: dict[str, Any], owner: str) -> None:
    for key in keys:
        if record[key] not in _EMPTY:
            raise BadSpanError(f"{key[:40]!r} is not a known field of {owner}; {FORMAT_HINT}")

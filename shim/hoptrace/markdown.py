"""Trace context in a Markdown message's front matter, which people can still read and edit."""

import json
import re
from collections.abc import Mapping

from hoptrace._protocol import headers as _headers

__all__ = ["headers", "stamp"]

_FRONT_MATTER = re.compile(
    r"\A(\ufeff?---[ \t]*(\r?\n))((?:.*\n)*?)(?:---|\.\.\.)[ \t]*(?:\r?\n|\Z)"
)
_FIELD = re.compile(r"([\w.-]+)[ \t]*:[ \t]*(.*?)\s*\Z")


def stamp(text: str, fields: Mapping[str, str]) -> str:
    """Return `text` with `fields`, such as the headers from `send`, set in its front matter."""
    if not fields:
        return text
    if _FRONT_MATTER.match(text) is None:
        text = "---\n---\n" + text.removeprefix("\ufeff")
    match = _FRONT_MATTER.match(text)
    assert match is not None
    opening, newline, block = match.groups()
    other_lines = [
        line for line in block.splitlines(keepends=True) if _field_name(line) not in fields
    ]
    new_lines = [f"{name}: {_yaml_scalar(value)}{newline}" for name, value in fields.items()]
    return "".join([opening, *other_lines, *new_lines, text[match.end(3) :]])


def headers(text: str) -> dict[str, str]:
    """Return the trace headers in the front matter, for `receive`, or `{}` if there are none."""
    match = _FRONT_MATTER.match(text)
    matches = (_FIELD.match(line) for line in match[3].splitlines()) if match else ()
    fields = (field.groups() for field in matches if field)
    return {name: value.strip("\"'") for name, value in fields if name in _headers.NAMES}


def _field_name(line: str) -> str | None:
    field = _FIELD.match(line)
    return field[1] if field else None


def _yaml_scalar(value: str) -> str:
    return value if re.fullmatch(r"\w[\w=&%+.-]*", value) else json.dumps(value)

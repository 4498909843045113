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
    """`text` with `fields`, such as the headers from `send`, set in its front matter."""
    if not fields:
        return text
    if _FRONT_MATTER.match(text) is None:
        text = "---\n---\n" + text.removeprefix("\ufeff")
    match = _FRONT_MATTER.match(text)
    assert match is not None
    opening, newline, block = match.groups()
    kept = [line for line in block.splitlines(keepends=True) if _name(line) not in fields]
    added = [f"{name}: {_scalar(value)}{newline}" for name, value in fields.items()]
    return "".join([opening, *kept, *added, text[match.end(3) :]])


def headers(text: str) -> dict[str, str]:
    """The trace context in `text`'s front matter, for `receive`. Empty if there is none."""
    match = _FRONT_MATTER.match(text)
    found = (_FIELD.match(line) for line in match[3].splitlines()) if match else ()
    return {f[1]: f[2].strip("\"'") for f in found if f and f[1] in _headers.NAMES}


def _name(line: str) -> str | None:
    field = _FIELD.match(line)
    return field[1] if field else None


def _scalar(value: str) -> str:
    return value if re.fullmatch(r"\w[\w=&%+.-]*", value) else json.dumps(value)

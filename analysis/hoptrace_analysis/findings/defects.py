"""Defects that are visible in a payload without knowing what it was meant to say."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from hoptrace_analysis.model.attributes import parse_json
from hoptrace_analysis.text.outcomes import read_failure

_MAX_TEXTS = 200
_OPENS_AS_JSON = re.compile(
    r'\s*(?:```(?:json)?\s*)?(\{\s*(?:"|\Z|\w+\s*:)|\[\s*(?:\{|"[^"]*(?:"\s*,|"?\s*\Z)))'
)
_PYTHON_LITERAL = re.compile(r"\s*\[?\{'\w+': .*\}\]?\s*\Z", re.DOTALL)
_TEMPLATE = re.compile(
    r"(?=[{$%])(?<![\w/\\}^$#])"
    r"(?:\{\{ ?[A-Za-z_][\w.]* ?\}\}|\$?\{[A-Za-z_][\w.]{2,}\}|%\([a-z_]+\)s)"
)
_OBJECT_REPR = re.compile(r"\[object Object\]|<[\w.<> ]{1,120} at 0x[0-9a-f]+>|\A<coroutine>\Z")
_NULL_WORDS = ("None", "undefined", "null", "NaN")
_ERROR_MESSAGE = re.compile(
    r"\s*(?:(?:Error|ERROR|Exception)(?: code)?:|Traceback \(most recent call last\)"
    r"|(?:\w+\.)*[A-Z]\w*(?:Error|Exception)(?::|\()"
    r"|An error occurred|Error (?:calling|executing|running) )"
)
_CODE = re.compile(r"""```|\bf["']|^\s*(?:def|class|import|function|const) """, re.MULTILINE)
# After "Error:", these show that a program wrote the rest.
_TECHNICAL = re.compile(
    r"\b[45]\d\d\b|[_{}`]|\w\.\w|(?i:exceeded|invalid|failed|time[d ]*out|limit)"
)
_FIRST_PERSON = re.compile(r"\b(?:I|[Mm]y|me|[Ww]e|[Oo]ur)\b")


class Defect(NamedTuple):
    description: str  # Completes a sentence about the payload, such as "is empty".
    text: str  # The offending text, used to recognise the defect when it is passed on.


def find_defect(text: str, is_suspect: bool = True) -> Defect | None:
    """The first defect in a captured value, which is plain text or JSON.

    Some values are often meant, such as a blank field. They count only if `is_suspect`, which says
    that the run went wrong.
    """
    # An error from the parser takes longer than all the other checks of plain text.
    value = parse_json(text) if text.lstrip().startswith(("{", "[")) else None
    if not isinstance(value, dict | list):
        return _defect_in_text(text, is_suspect)
    if not value:
        return Defect("is empty", text)
    if isinstance(value, dict) and value.keys() == {"error"} and value["error"]:
        return Defect("is an error, passed on as content", text)
    fields = list(islice(leaves(value), _MAX_TEXTS))
    for name, leaf in fields:
        found = _defect_in_text(leaf, is_suspect) if isinstance(leaf, str) else None
        if found and not _is_meant(found, leaf, fields, is_suspect):
            where = f" (in `{name}`)" if name else ""
            return found._replace(description=found.description + where)
    return None


def _is_meant(found: Defect, leaf: str, fields: list[tuple[str, Any]], is_suspect: bool) -> bool:
    """Whether the payload's other fields show that this one is as it should be."""
    others = [value for _, value in fields if value != leaf]
    if not leaf.strip() or leaf in ("None", "null"):
        has_other_text = any(isinstance(value, str) and " " in value.strip() for value in others)
        return has_other_text or (any(others) and not is_suspect)
    if _ERROR_MESSAGE.match(leaf):
        labels = (value for value in others if isinstance(value, str) and " " not in value)
        is_declared = any(value is False for value in others) or any(map(read_failure, labels))
        return is_declared or (any(others) and not is_suspect)
    # A template may travel with the values that fill it.
    return not is_suspect and any(name == found.text.strip("${}%() ") != "" for name, _ in fields)


def leaves(value: Any) -> Iterator[tuple[str, Any]]:
    """Each scalar in nested data, with the name of the field that holds it."""
    stack = [("", value)]
    while stack:
        name, value = stack.pop()
        if isinstance(value, dict):
            stack += reversed(value.items())
        elif isinstance(value, list):
            stack += ((name, item) for item in reversed(value))
        else:
            yield name, value


def _defect_in_text(text: str, is_suspect: bool) -> Defect | None:
    if not text.strip():
        return Defect("is empty", text)
    if _ERROR_MESSAGE.match(text) and not _is_a_persons_complaint(text, is_suspect):
        return Defect("is an error message, passed on as content", text)
    if text in _NULL_WORDS or _PYTHON_LITERAL.match(text):
        return Defect("holds a stringified object", text)
    if (opening := _OPENS_AS_JSON.match(text)) and not _parses(text, opening.start(1)):
        return Defect("is JSON that does not parse", text)
    # Looking for a plain substring first is many times faster than the expressions.
    may_have_repr = " at 0x" in text or "[object " in text or text == "<coroutine>"
    if may_have_repr and (found := _OBJECT_REPR.search(text)):
        return Defect(f"holds a stringified object, {found[0]}", found[0])
    may_have_template = "{" in text or "%(" in text
    if may_have_template and (found := _TEMPLATE.search(text)) and not _CODE.search(text):
        return Defect(f"has an unfilled template, {found[0]}", found[0])
    return None


def _is_a_persons_complaint(text: str, is_suspect: bool) -> bool:
    """People begin a message with "Error:" too, but not with an exception's class."""
    if not text.lstrip().lower().startswith("error:"):
        return False
    return bool(_FIRST_PERSON.search(text)) or not (is_suspect or _TECHNICAL.search(text))


def _parses(text: str, start: int) -> bool:
    try:
        json.JSONDecoder(strict=False).raw_decode(text, start)
    except (ValueError, RecursionError):
        return False
    return True


def contains_defect(text: str | None, found: Defect) -> bool:
    """Whether the same offending text is in this captured value."""
    if text is None:
        return False
    value = parse_json(text)
    if isinstance(parse_json(found.text), dict | list):
        return found.text in text
    if not isinstance(value, dict | list):
        parts = [text]
    else:
        parts = [leaf for _, leaf in islice(leaves(value), _MAX_TEXTS) if isinstance(leaf, str)]
    return any(found.text in part if found.text.strip() else part == found.text for part in parts)

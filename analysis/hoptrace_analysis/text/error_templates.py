"""Reduces an error to its template: the words that all errors with the same cause share.

A template depends on its own message alone. An online miner such as Drain rewrites its templates as
messages arrive, and merges causes that differ in one word: see docs/problems.md.
"""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from functools import lru_cache

from hoptrace_analysis.text.variables import MASK, mask_ids, mask_variables

_MAX_MESSAGE_CHARS = 4000
_MAX_TEMPLATE_CHARS = 400
_MAX_DEPTH = 6
_TRACEBACK = "Traceback (most recent call last)"
_CLASS = re.compile(r"(?:\w+\.)*(\w*(?:Error|Exception|Timeout|Violation)\w*)(?=: |$)")
_EXCEPTION_LINE = re.compile(r"^[A-Za-z_][\w.]*(?::.*)?$", re.MULTILINE)
# What follows these is a stack, the statement and its values, or advice.
_APPENDIX = re.compile(
    r"\n\s*(?:at \S|File \"|\[SQL:|\[parameters:|\(Background on|(?:DETAIL|HINT|CONTEXT):|LINE \d"
    r"|For (?:more information|troubleshooting)|Candidate bindings|Did you mean"
    r"|Failed validating)|\.? Did you mean"
)
_VALIDATION = re.compile(r"\d+ validation errors? for (\S+)\n")
_INVALID_FIELD = re.compile(r"^(?:(\S.*)\n)?  \S.*?[\[(]type=([\w.]+)", re.MULTILINE)
_BODY_FIELDS = ("type", "code", "status", "reason", "param")
_BODY_MESSAGES = ("error", "errors", "message", "msg", "detail", "error_description")


@lru_cache(maxsize=2048)
def error_template(error: str) -> str:
    """The error's class and message, with `<*>` for each variable part."""
    text = _without_traceback(error)[:_MAX_MESSAGE_CHARS].strip()
    name = _CLASS.match(text)
    if name:
        text = name[1] + text[name.end() :]
    template = _validation_template(text) or _body_template(text) or _plain_template(text)
    if name and template.startswith(MASK):  # A class may have a digit in its name.
        template = name[1] + template.removeprefix(MASK)
    return template[:_MAX_TEMPLATE_CHARS]


def _without_traceback(error: str) -> str:
    before, found, _ = error.partition(_TRACEBACK)
    if not found:
        return error
    last = error.rpartition(_TRACEBACK)[2]
    raised = _EXCEPTION_LINE.search(last)
    return before if before.partition(":")[2].strip() or not raised else last[raised.start() :]


def _plain_template(text: str) -> str:
    return mask_variables(_APPENDIX.split(text, maxsplit=1)[0])


def _validation_template(text: str) -> str | None:
    """Pydantic lists each invalid field, with the value that it had."""
    heading = _VALIDATION.search(text)
    fields = _INVALID_FIELD.findall(text[heading.end() :]) if heading else []
    if not heading or not fields:
        return None
    faults = sorted({f"{mask_ids(field)} ({kind})".strip() for field, kind in fields})
    return f"{mask_variables(text[: heading.start()])} {heading[1]}: {', '.join(faults)}".strip()


def _body_template(text: str) -> str | None:
    """An API's client quotes the response's body, which has the message among other fields."""
    start, end = text.find("{"), text.rfind("}")
    if not 0 <= start < end:
        return None
    parts = list(dict.fromkeys(_body_parts(_parse(text[start : end + 1]), 0)))
    return f"{mask_variables(text[:start])} {'; '.join(parts)}".strip() if parts else None


def _parse(body: str) -> object:
    for parse in (json.loads, ast.literal_eval):
        try:
            with warnings.catch_warnings(action="ignore"):  # Of escapes that Python does not know.
                return parse(body)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None


def _body_parts(body: object, depth: int) -> Iterator[str]:
    if depth > _MAX_DEPTH:
        return
    if isinstance(body, str):
        yield _plain_template(body)
    elif isinstance(body, list):
        yield from sorted(part for item in body for part in _body_parts(item, depth + 1))
    elif isinstance(body, dict) and (depth or not body.keys().isdisjoint(_BODY_MESSAGES)):
        for value in map(body.get, _BODY_FIELDS):
            if isinstance(value, int) or (isinstance(value, str) and value not in ("", "error")):
                yield mask_ids(value) if isinstance(value, str) else str(value)
        if isinstance(location := body.get("loc"), list):
            yield mask_ids(".".join(map(str, location)))
        for value in map(body.get, _BODY_MESSAGES):
            yield from _body_parts(value, depth + 1)

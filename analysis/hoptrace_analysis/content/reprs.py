"""Reads a Python repr as data. Some emitters record nothing else, and many cut it short.

`ast` cannot do this: a repr holds `<objects>`, and may end in the middle of a string. JSON has the
same syntax, so JSON that was cut short is read here too.
"""

import re
from typing import Any

from hoptrace_analysis.model.attributes import parse_json

CUT = "…"  # Stands where the text was cut.
_START = re.compile(r"[\[(]*(?:\{'|[A-Z]\w+\(\s*\w+=)|\['")
_CUT_MARKS = ("…[cut]", "...", "…")
_TOKEN = re.compile(
    r"""\s*+(?:b?(?P<quote>['"])(?P<string>(?:(?!(?P=quote))[^\\]|\\.)*+)(?P<end>(?P=quote)|\\?\Z)"""
    r"|(?P<object><(?:[^<>]++|<[^<>]*+>)*+(?:>|\Z))"
    r"""|(?P<mark>[\[\](){},:=])|(?P<word>[^\[\](){},:='"<]++))""",
    re.DOTALL,
)
_FIELD_GAP = re.compile(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")|(?<!,) (?=\w+=)""")
_ESCAPE = re.compile(r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U000[0-9a-f]{5}|.)", re.DOTALL)
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "\\": "\\", "'": "'", '"': '"'}
_ENUM = re.compile(r"<[\w.]+: '([^']*)'>")
_CONSTANTS = {"None": None, "null": None, "True": True, "False": False}
_CLOSERS = {"[": "]", "(": ")", "{": "}"}
_MAX_DEPTH = 40
_MAX_CHARS = 2**20


def parse(text: str) -> Any:
    """The data in a repr, or None. An object becomes a dict, with its class as `type`."""
    if text.startswith("content=") and " additional_kwargs={" in text:
        # `str` of a LangChain message has its fields with only spaces between them.
        text = "Message(" + _FIELD_GAP.sub(lambda match: match[1] or ", ", text) + ")"
    if not _START.match(text):
        return None
    mark = next((mark for mark in _CUT_MARKS if text.endswith(mark)), "")
    reader = _Reader(text.removesuffix(mark))
    value = reader.read()
    return value if reader.is_at_end and reader.was_cut == bool(mark) else None


def parse_start(text: str) -> tuple[Any, bool]:
    """The value that a text starts with, or None, and whether the text ends inside it."""
    reader = _Reader(text.removesuffix(_CUT_MARKS[0]))
    return reader.read(), reader.was_cut


class _Reader:
    def __init__(self, text: str) -> None:
        self._text, self._position = text.rstrip(), 0
        self.was_cut = False

    @property
    def is_at_end(self) -> bool:
        return self._position == len(self._text)

    def read(self) -> Any:
        try:
            return self._value(0) if len(self._text) <= _MAX_CHARS else None
        except ValueError:
            return None

    def _take(self, marks: str) -> bool:
        token = _TOKEN.match(self._text, self._position)
        if token is None or not token["mark"] or token["mark"] not in marks:
            return False
        self._position = token.end()
        return True

    def _value(self, depth: int) -> Any:
        if self.is_at_end:
            self.was_cut = True
            return CUT
        token = _TOKEN.match(self._text, self._position)
        if token is None or depth > _MAX_DEPTH or token["mark"] not in (None, *_CLOSERS):
            raise ValueError
        self._position = token.end()
        if token["quote"]:
            self.was_cut = token["end"] != token["quote"]
            return _unescaped(token["string"]) + CUT * self.was_cut
        if token["object"] and not token["object"].endswith(">"):
            self.was_cut = True
            return CUT
        if token["object"]:
            return enum[1] if (enum := _ENUM.fullmatch(token["object"])) else token["object"]
        if token["mark"]:
            items, fields = self._members(_CLOSERS[token["mark"]], depth)
            return fields if fields or (token["mark"] == "{" and not items) else items
        word = token["word"].strip()
        if not self._take("("):
            return _CONSTANTS.get(word, word) if (value := parse_json(word)) is None else value
        items, fields = self._members(")", depth)
        if items or not fields:  # Such as a date, which reads best as it was written.
            return self._text[token.start() : self._position].strip()
        return {"type": word} | {k: v for k, v in fields.items() if v not in (None, [], {})}

    def _members(self, closer: str, depth: int) -> tuple[list[Any], dict[str, Any]]:
        items: list[Any] = []
        fields: dict[str, Any] = {}
        while not self.was_cut and not self._take(closer):
            value = self._value(depth + 1)
            if self._take(":="):
                fields[str(value)] = self._value(depth + 1)
            elif fields and self.is_at_end:
                fields[CUT], self.was_cut = CUT, True
            else:
                items.append(value)
            if not self._take(",") and not self.is_at_end:
                if not self._take(closer):
                    raise ValueError
                break
        if items and fields and closer != ")":
            raise ValueError
        return items, fields


def _unescaped(body: str) -> str:
    if "\\" not in body:
        return body
    if isinstance(text := parse_json(f'"{body}"'), str):
        return text
    text = _ESCAPE.sub(_character, body)
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _character(escape: re.Match[str]) -> str:
    code = escape[1]
    return chr(int(code[1:], 16)) if len(code) > 1 else _ESCAPED.get(code, escape[0])

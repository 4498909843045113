"""Text from a trace, for reading: as fields if it is a record, and as chat if it is a prompt."""

import re
from collections.abc import Sequence

import orjson

from hoptrace_analysis.content.chat import ChatMessage, Part, messages
from hoptrace_analysis.formatting.humanize import plural, size, truncate
from hoptrace_analysis.model.attributes import parse_json
from hoptrace_dashboards.markup import Content, Node, el

_LONGEST = 4000
_LONGEST_LINE = 160
_MOST_FIELDS = 40
_MOST_MESSAGES = 40
_DATA_URL = re.compile(r"data:([\w/.+-]{0,60})(?:;[\w=-]{1,40}){0,3},[\w+/=%\\-]{200,}")


def payload(text: str | None, limit: int = _LONGEST, is_expired: bool = False) -> Node:
    if not text:
        absent = "Expired" if is_expired else "Not recorded"
        return el(".payload.faint", absent if text is None else "Empty")
    value = parse_json(text)
    if said := messages(value):
        return chat(said)
    if isinstance(value, dict) and value:
        return el(".payload", fields(value, limit))
    return el(".payload", _text(value if isinstance(value, list) else text, limit))


def fields(record: dict[str, object], limit: int, most: int = _MOST_FIELDS) -> Node:
    shown = list(record.items())[:most]
    each = max(limit // max(len(shown), 1), _LONGEST_LINE * 2)

    def row(name: str, value: object) -> Content:
        said = messages(value)
        kind = (
            "nested-value"
            if value and isinstance(value, dict | list) and not _is_short(value)
            else None
        )
        text = _flat(value) if value and isinstance(value, list) and kind is None else value
        body = chat(said) if said else _text(text, each)
        return [el("dt", truncate(name, _LONGEST_LINE), kind=kind), el("dd", body, kind=kind)]

    rows = (row(name, value) for name, value in shown)
    rest = len(record) - len(shown)
    return el("dl", rows, el("dt", f"and {plural(rest, 'more field')}") if rest else None)


def _is_short(value: object) -> bool:
    is_plain = isinstance(value, list) and all(
        isinstance(item, str | int | float) for item in value
    )
    return is_plain and len(_written(value)) < _LONGEST_LINE / 2


def gist(text: str | None, limit: int = _LONGEST_LINE) -> str:
    """One line, with no braces or quotes in it if it is a record."""
    value = parse_json(text)
    if isinstance(value, dict | list | str) and value:
        text = _flat(value)
    return truncate(" ".join(_without_data(text or "")[: 4 * limit].split()), limit)


def _flat(value: object, depth: int = 0) -> str:
    if said := messages(value):
        parts = (f"calls {p.name}" if p.kind == "call" else p.text for p in said[-1].parts)
        return f"{said[-1].role}: {' '.join(parts)}"
    if isinstance(value, dict) and depth < 4:
        pairs = list(value.items())[:_MOST_FIELDS]
        return " · ".join(f"{name}: {_flat(item, depth + 1)}" for name, item in pairs)
    if isinstance(value, list) and depth < 4:
        return ", ".join(_flat(item, depth + 1) for item in value[:_MOST_FIELDS])
    return "…" if isinstance(value, dict | list) else _written(value)


def chat(conversation: Sequence[ChatMessage]) -> Node:
    """Of a long one, its first message and its last."""
    skipped = len(conversation) - _MOST_MESSAGES
    said: list[Content] = [_said(each) for each in conversation[max(skipped + 1, 1) :]]
    gap = el("p.nothing", f"{plural(skipped, 'message')} left out") if skipped > 0 else None
    return el(".chat", _said(conversation[0]), gap, said)


def _said(said: ChatMessage) -> Node:
    role = said.role if said.role in ("system", "user", "assistant", "tool") else "other"
    return el(".said", el(".role", truncate(said.role, 40)), map(_part, said.parts), kind=role)


def _part(part: Part) -> Node:
    if part.kind == "text":
        return el(".words", _text(part.text.strip("\n"), _LONGEST))
    verb = "Calls " if part.kind == "call" else "Result of " if part.name else None
    title = el(".calls", verb, el("b", truncate(part.name or "", 200))) if verb else None
    return el("div", title, None if part.text in ("", "{}") else payload(part.text))


def _text(value: object, limit: int) -> Content:
    whole = _written(value, orjson.OPT_INDENT_2)
    text = _without_data(whole)
    if len(text) <= limit:
        return text
    return [text[:limit], el("span.cut", f"… {size(len(whole.encode(errors='replace')))} in all")]


def _written(value: object, option: int = 0) -> str:
    if isinstance(value, str):
        return value
    try:
        return orjson.dumps(value, default=str, option=option).decode()
    except orjson.JSONEncodeError:
        return "(nested too deeply to show)"


def _without_data(text: str) -> str:
    return _DATA_URL.sub(lambda url: f"[{url[1] or 'data'}, {size(len(url[0]))}]", text)

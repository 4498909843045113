"""Shows text from a trace: a JSON object as fields, a prompt as chat, and the rest as text."""

import re
from collections.abc import Sequence
from itertools import starmap

import orjson

from hoptrace_analysis.content.chat import ChatMessage, Part, messages
from hoptrace_analysis.formatting.humanize import plural, size, truncate
from hoptrace_analysis.model.attributes import parse_json
from hoptrace_dashboards.components.folds import NO_FOLDS, Folds, fold_key
from hoptrace_dashboards.components.highlight import highlight
from hoptrace_dashboards.markup import Content, Node, el, join_parts

_MAX_LENGTH = 4000
_MAX_LINE_LENGTH = 160
_MAX_FIELDS = 40
_MAX_MESSAGES = 40
_MAX_QUOTED_LINES = 3
_MAX_QUOTED_LENGTH = 240
_DATA_URL = re.compile(r"data:([\w/.+-]{0,60})(?:;[\w=-]{1,40}){0,3},[\w+/=%\\-]{200,}")


def payload(
    text: str | None, limit: int = _MAX_LENGTH, is_expired: bool = False, folds: Folds = NO_FOLDS
) -> Node:
    if not text:
        reason = "Expired" if is_expired else "Not recorded"
        return el(".payload.faint", reason if text is None else "Empty")
    value = parse_json(text)
    if conversation := messages(value):
        return chat(conversation, folds)
    if isinstance(value, dict) and value:
        return el(".payload", fields(value, limit, folds=folds))
    return el(".payload", _folded_text(value if isinstance(value, list) else text, limit, folds))


def prose(text: str, marked_words: str, folds: Folds = NO_FOLDS) -> Node:
    """Text as it stands, with the words that are being traced marked."""
    preview = _replace_data_urls(text)
    marked = folds.cut(text, _MAX_LENGTH, preview, lambda shown: highlight(shown, marked_words))
    return el(".payload", marked if text else el("span.faint", "Empty"))


def quotation(excerpt: str | None, url: str | None = None) -> Node | None:
    """The evidence for a finding or a suspect. A few lines stay apart: each quotes another step."""
    if excerpt is None:
        return None
    lines = excerpt.strip().splitlines()
    if len(lines) > _MAX_QUOTED_LINES or parse_json(excerpt) is not None:
        lines = [excerpt]
    text = "\n".join(one_line(line, _MAX_QUOTED_LENGTH) for line in lines) or "(empty)"
    # Dragging across a link would move the link, and select nothing.
    return el("a.excerpt", text, href=url, draggable="false") if url else el(".excerpt", text)


def fields(
    record: dict[str, object], limit: int, max_fields: int = _MAX_FIELDS, folds: Folds = NO_FOLDS
) -> Node:
    pairs = list(record.items())
    field_limit = max(limit // max(min(len(pairs), max_fields), 1), _MAX_LINE_LENGTH * 2)

    def row(name: str, value: object) -> Content:
        conversation = messages(value)
        is_nested = value and isinstance(value, dict | list) and not _is_short_list(value)
        kind = "nested-value" if is_nested else None
        text = _flatten(value) if value and isinstance(value, list) and kind is None else value
        body = chat(conversation, folds) if conversation else _folded_text(text, field_limit, folds)
        return [el("dt", folds.cut(name, _MAX_LINE_LENGTH), kind=kind), el("dd", body, kind=kind)]

    rest, more = pairs[max_fields:], None
    if rest:
        key = fold_key(*record)
        toggle = folds.toggle(key, plural(len(rest), "more field"))
        more = [el("dt.nested-value", toggle), starmap(row, rest) if folds.is_open(key) else None]
    return el("dl", starmap(row, pairs[:max_fields]), more)


def _is_short_list(value: object) -> bool:
    has_only_scalars = isinstance(value, list) and all(
        isinstance(item, str | int | float) for item in value
    )
    return has_only_scalars and len(_to_text(value)) < _MAX_LINE_LENGTH / 2


def one_line(text: str | None, limit: int = _MAX_LINE_LENGTH) -> str:
    """Summarise a payload in one line. JSON is shown without its braces and quotes."""
    value = parse_json(text)
    if isinstance(value, dict | list | str) and value:
        text = _flatten(value)
    return truncate(" ".join(_replace_data_urls(text or "")[: 4 * limit].split()), limit)


def _flatten(value: object, depth: int = 0) -> str:
    if conversation := messages(value):
        parts = (f"calls {p.name}" if p.kind == "call" else p.text for p in conversation[-1].parts)
        return f"{conversation[-1].role}: {' '.join(parts)}"
    if isinstance(value, dict) and depth < 4:
        pairs = list(value.items())[:_MAX_FIELDS]
        return " · ".join(f"{name}: {_flatten(item, depth + 1)}" for name, item in pairs)
    if isinstance(value, list) and depth < 4:
        return ", ".join(_flatten(item, depth + 1) for item in value[:_MAX_FIELDS])
    return "…" if isinstance(value, dict | list) else _to_text(value)


def chat(conversation: Sequence[ChatMessage], folds: Folds = NO_FOLDS) -> Node:
    return el(".chat", chat_messages(conversation, folds))


def chat_messages(conversation: Sequence[ChatMessage], folds: Folds) -> Content:
    """Of a long conversation, all but the opening and the latest messages are folded."""
    gaps = (n for n, message in enumerate(conversation[:_MAX_MESSAGES]) if message.left_out)
    opening = next(gaps, 0) + 1
    latest = opening + max(len(conversation) - _MAX_MESSAGES, 0)
    middle = conversation[opening:latest]
    return [
        [_chat_message(message, folds) for message in conversation[:opening]],
        folded_messages(middle, plural(len(middle), "more message"), folds) if middle else None,
        [_chat_message(message, folds) for message in conversation[latest:]],
    ]


def folded_messages(conversation: Sequence[ChatMessage], label: str, folds: Folds) -> Node:
    key = fold_key(label, *(part.text for part in conversation[0].parts))
    shown = conversation if folds.is_open(key) else ()
    return el(".folded", folds.toggle(key, label), each_message(shown, folds))


def each_message(conversation: Sequence[ChatMessage], folds: Folds) -> Content:
    return [_chat_message(message, folds) for message in conversation]


def gap_notice(gap: ChatMessage) -> Node:
    left_out = plural(gap.left_out, "message")
    return el("p.placeholder", f"{left_out} left out here: the prompt was too long to record")


def _chat_message(message: ChatMessage, folds: Folds) -> Node:
    if message.left_out:
        return gap_notice(message)
    role = message.role if message.role in ("system", "user", "assistant", "tool") else "other"
    # A framework gives other agents' messages the user's role, so the speaker's name replaces it.
    names_speaker = message.name and message.name != message.role
    shown_role = None if names_speaker and role == "user" else truncate(message.role, 40)
    speaker = el("span.speaker", truncate(message.name or "", 200)) if names_speaker else None
    return el(
        ".chat-message",
        el(".role", join_parts([shown_role, speaker])),
        (_message_part(part, folds) for part in message.parts),
        kind=role,
    )


def _message_part(part: Part, folds: Folds) -> Node:
    if part.kind == "text":
        return el(".chat-text", _folded_text(part.text.strip("\n"), _MAX_LENGTH, folds))
    verb = "Calls " if part.kind == "call" else "Result of " if part.name else None
    title = el(".calls", verb, el("b", truncate(part.name or "", 200))) if verb else None
    return el("div", title, None if part.text in ("", "{}") else payload(part.text, folds=folds))


def _folded_text(value: object, limit: int, folds: Folds) -> Content:
    text = _to_text(value, orjson.OPT_INDENT_2)
    return folds.cut(text, limit, _replace_data_urls(text))


def _to_text(value: object, option: int = 0) -> str:
    if isinstance(value, str):
        return value
    try:
        return orjson.dumps(value, default=str, option=option).decode()
    except orjson.JSONEncodeError:
        return "(nested too deeply to show)"


def _replace_data_urls(text: str) -> str:
    return _DATA_URL.sub(lambda url: f"[{url[1] or 'data'}, {size(len(url[0]))}]", text)

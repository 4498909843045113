"""A question, an answer or a message in a chat. A long one expands in place, with no script."""

from hoptrace_analysis.formatting.humanize import count
from hoptrace_analysis.reports.run.exchange import Exchange
from hoptrace_dashboards.components.highlight import highlight
from hoptrace_dashboards.markup import Content, Node, el

_PREVIEW_CHARS = 500
_PREVIEW_LINES = 6
_MIN_FOLDED_CHARS = 60
_MAX_CHARS = 100_000


def folded_text(text: str, marked_words: str | None = None) -> Node:
    def marked(part: str) -> Content:
        return highlight(part, marked_words) if marked_words else part

    cut = _preview_length(text)
    if cut == len(text):
        return el(".speech.chat-text", marked(text))
    left_out = len(text) - _MAX_CHARS
    gap = f" … {count(left_out)} more characters are in its step." if left_out > 0 else None
    rest = el("span.rest", marked(text[cut:_MAX_CHARS]), gap and el("span.is-warn", gap))
    titles = (
        el("span.to-open", f"Show all {count(len(text))} characters"),
        el("span.to-close", "Show less"),
    )
    is_open = bool(marked_words and marked_words in text[max(cut - len(marked_words), 0) :])
    return el(
        ".folded-speech",
        el(".speech.chat-text", marked(text[:cut]), rest),
        el("details", el("summary", titles), open=is_open),
    )


def question_and_answer(exchange: Exchange, marked_words: str | None = None) -> list[Node]:
    def bubble(title: str, text: str | None, note: str | None, kind: str) -> Node:
        return el(
            ".bubble",
            folded_text(text, marked_words) if text else None,
            el("p.note", note) if note else None,
            kind=kind if text else f"{kind} missing",
            role="group",
            aria_label=title,
        )

    return [
        bubble("Question", exchange.question, exchange.question_note, "question"),
        bubble("Answer", exchange.answer, exchange.answer_note, "answer"),
    ]


def labelled_exchange(exchange: Exchange, marked_words: str | None = None) -> Content:
    question, answer = question_and_answer(exchange, marked_words)
    return [el("b", "Question"), question, el("b", "Answer"), answer]


def _preview_length(text: str) -> int:
    """Where to fold: after a few lines or at a space, and not just before the end."""
    lines = text[:_PREVIEW_CHARS].split("\n")
    cut = len("\n".join(lines[:_PREVIEW_LINES]))
    if cut == _PREVIEW_CHARS and (space := text.rfind(" ", cut // 2, cut)) > 0:
        cut = space
    return cut if len(text) - cut > _MIN_FOLDED_CHARS else len(text)

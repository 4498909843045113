"""What a list of runs says about each one: its question, and the words that a search found."""

from hoptrace_analysis.formatting.humanize import truncate
from hoptrace_analysis.reports.search.phrase import Phrase
from hoptrace_dashboards.components.layout import Row
from hoptrace_dashboards.markup import Content, Node, el

_QUESTION_CHARS = 140


def question(row: Row) -> Node | None:
    text = row["question"]
    if not text or text == row.get("name"):
        return None
    shown = truncate(text, _QUESTION_CHARS)
    return el("span.run-question", shown, dir="auto", tip=text if shown != text else None)


def question_and_match(row: Row, phrase: Phrase | None) -> Content:
    """A match in the question takes the question's place, as it may be beyond what is shown."""
    if phrase is None or not row["match"]:
        return question(row)
    if row["match_in"] == "question":
        return el("span.run-question", _marked(row["match"], phrase), dir="auto")
    place = None if row["match_in"] == "content" else f"{row['match_in']}: "
    return [question(row), el("span.run-match", place, _marked(row["match"], phrase), dir="auto")]


def _marked(text: str, phrase: Phrase) -> Content:
    pieces: list[Content] = []
    position = 0
    for start, end in phrase.find_in(text):
        pieces += text[position:start], el("mark", text[start:end])
        position = end
    return [pieces, text[position:]]

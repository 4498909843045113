"""Marks traced words in an excerpt, where they may have been reworded."""

import re

from hoptrace_analysis.text.matching import restates
from hoptrace_analysis.text.values import find_values
from hoptrace_analysis.text.words import WORD, stem, stems
from hoptrace_dashboards.markup import Content, el

Range = tuple[int, int]


def highlight(text: str, words: str) -> Content:
    """Mark the words as they stand, or else their figures and main words in any form."""
    pieces: list[Content] = []
    position = 0
    for start, end in _merged(text, _verbatim(text, words) or _reworded(text, words)):
        pieces += text[position:start], el("mark", text[start:end])
        position = end
    return [pieces, text[position:]]


def _verbatim(text: str, words: str) -> list[Range]:
    if not words.strip():
        return []
    phrase = r"\s+".join(map(re.escape, words.split()))
    # "41" is not in "1,410" or "41.5".
    before = r"(?<!\d)(?<!\d[.,])" if words[0].isdigit() else ""
    after = r"(?![.,]?\d)" if words[-1].isdigit() else ""
    return [match.span() for match in re.finditer(before + phrase + after, text, re.IGNORECASE)]


def _reworded(text: str, words: str) -> list[Range]:
    claims, wanted = find_values(words), stems(words)
    values = (value for value in find_values(text) if any(restates(c, value) for c in claims))
    return [
        *((value.start, value.end) for value in values),
        *(match.span() for match in WORD.finditer(text) if stem(match[0]) in wanted),
    ]


def _merged(text: str, ranges: list[Range]) -> list[Range]:
    """Join the ranges that overlap, or have only spaces between them."""
    merged: list[Range] = []
    for start, end in sorted(ranges):
        if merged and not text[merged[-1][1] : start].strip():
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged

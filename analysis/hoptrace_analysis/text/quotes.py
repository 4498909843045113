"""Finds the words of an answer that a comment on it quotes."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from hoptrace_analysis.text import passages
from hoptrace_analysis.text.passages import Document
from hoptrace_analysis.text.values import find_values
from hoptrace_analysis.text.words import squash, stems

_QUOTED = re.compile(r"""["“„«`](.+?)["”“»`]|(?<!\w)['‘](.+?)['’](?!\w)""")
_MAX_CHARS = 20_000


def quoted_in(comment: str, answers: list[str], requests: list[str]) -> Iterator[str]:
    """What is in quotation marks, then the answer's values, then the longest run of its words.

    A comment often gives the right value too. That is not in the answer, so it is passed over.
    """
    comment = comment[:2000]
    documents = [Document(text[-_MAX_CHARS:]) for text in answers]
    texts = [text[-_MAX_CHARS:] for text in (*answers, *requests)]
    for quote in (double or single for double, single in _QUOTED.findall(comment)):
        claim = passages.read_claim(quote)
        is_restated = claim.values and not passages.missing_values(claim, documents)
        if is_restated or any(squash(quote) in squash(text) for text in texts):
            yield quote
    for value in find_values(comment):
        claim = passages.read_claim(value.text)
        if len(value.key) > 1 and not passages.missing_values(claim, documents):
            yield value.text
    words = comment.split()
    for text in texts:
        matcher = SequenceMatcher(None, [*map(squash, words)], [*map(squash, text.split())], False)
        start, _, length = matcher.find_longest_match()
        shared = " ".join(words[start : start + length]).strip(".,;:!?")
        if len(stems(shared)) >= 2:
            yield shared

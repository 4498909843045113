"""Whether a task needed facts from outside, or could be worked out from its own words."""

import re
from collections.abc import Sequence

from hoptrace_analysis.content import answers
from hoptrace_analysis.findings.answers import pure_code
from hoptrace_analysis.findings.answers.evidence import is_code, is_echo, is_made_up
from hoptrace_analysis.model import Turn
from hoptrace_analysis.text import claims, sentences
from hoptrace_analysis.text.phrases import Phrases
from hoptrace_analysis.text.words import stems

# A request's words for where the answer is to be found.
_SOURCE = re.compile(
    r"https?://|\bwww\.|\w\.(?:pdf|xlsx?|csv|docx?|pptx?|txt|json\w*|xml|zip|png|jpe?g|mp[34])\b"
    r"|\b(?:according to(?! (?:the|these|this) (?:\w+ )?(?:following|above|below|rules?))|as of"
    r"|attach(?:ed|ment)|wikipedia|web ?(?:site|page)|online|look up|search for|published"
    r"|(?:the|a|an|\d{4}) (?:paper|article|video|database)|repository|code ?base|latest)\b",
    re.IGNORECASE,
)
# A model's words for consulting a source, for remembering one, or for standing in for one.
_CONSULTING = Phrases(
    r"(?:re)?searched|(?:web|google|online) search|search (?:results?|the web|online)"
    r"|look(?:ed|ing)? (?:it |them |this )?up|brows(?:e|ed|ing)|wikipedia|websites?|sources?"
    r"|according to(?! the (?:task|problem|puzzle|riddle|question|rules?))|records|published"
    r"|i (?:recall|remember)|from memory|my knowledge|(?:well|widely|commonly)[- ]known"
    r"|(?:have|after) (?:review|inspect|consult)(?:ed|ing)|placeholder|hypothetical"
    r"|simulated? (?:\w+ ){0,2}(?:result|output)s?"
)
_NOT_NEEDED = re.compile(
    r"\b(?:no|not|nothing|none|without)\b[^.\n]{0,60}\b(?:need|requir|necessary|look|external)"
    r"|n\Wt (?:need|require)|\bneeds? (?:no|not)\b",
    re.IGNORECASE,
)
# A plan's heading for what is still to be found, and the line after it.
_TO_LOOK_UP = re.compile(r"facts (?:still )?to look up\W*(.*)", re.IGNORECASE)
_NOTHING = re.compile(r"\b(?:no|not|none|nothing|n/a|self-contained)\b|^all\b", re.IGNORECASE)
_INFERENCE = re.compile(
    r"\d ?= ?\d|\b(?:so|therefore|thus|hence|must be|implies|means|which (?:is|gives|leaves))\b",
    re.IGNORECASE,
)
_HEADING = re.compile(r"^(?:#.*|\W*[\d.]+\W+(?:\w+ ){0,3}\w+\W*)$", re.MULTILINE)
_COMMENT = re.compile(r"(?:^|\s)# (.*)")
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]{2,}")
_YEAR = re.compile(r"(?<![\d.,$€£])\b(?:1[5-9]|20)\d\d\b(?![.,]\d)")
_FIGURE = re.compile(r"(?<![\w.#])(?<!# )\d+")
_WORD = re.compile(r"[^\W\d_]{4,}")
_MIN_RECALLED_WORDS = 2
_MIN_FIGURES = 2
_SHORT_ANSWER_CHARS = 200
_OPENING_CHARS = 60
_MAX_CHARS = 20_000
_MAX_CALLS = 30


def is_self_contained(turn: Turn, request: str, answer: str, tools: Sequence[str]) -> bool:
    """Whether it is a puzzle, a sum or a text to write, which the model did with no code."""
    if _SOURCE.search(request) or _YEAR.search(request) or speaks_of_sources(turn, tools):
        return False
    if sentences.asks_for_words(request) or sentences.asks_to_invent(request):
        return True
    said = _said_in(turn)
    thoughts = answers.without_code(said[-1]) if said else ""
    recalled = _NAME.findall(f"{thoughts} is {answer}") + _YEAR.findall(f"{thoughts} {answer}")
    if any(word.casefold() not in request.casefold() for word in recalled):
        return False
    if _plans_to_look_up(said) is False:
        return True
    has_names = any(claim.kind == "name" for claim in claims.find_claims(request[:_MAX_CHARS]))
    is_sum = len(_FIGURE.findall(request)) >= _MIN_FIGURES and bool(_FIGURE.search(answer))
    is_reasoned = is_sum or bool(_INFERENCE.search(thoughts))
    return is_reasoned and not has_names and len(answer) <= _SHORT_ANSWER_CHARS


def computes_from_task(turn: Turn, request: str, tools: Sequence[str]) -> bool:
    """Whether the turn's code worked on the request's data, and not on what the model recalled."""
    if _SOURCE.search(request) or speaks_of_sources(turn, tools):
        return False
    results = turn.results[-_MAX_CALLS:]
    typed = (text for r in results for text in pure_code.typed_texts(answers.source_in(r.request)))
    recalled = stems(" ".join(_WORD.findall(" ".join(typed)))) - stems(request[:_MAX_CHARS])
    return len(recalled) < _MIN_RECALLED_WORDS and not any(map(is_made_up, results))


def has_tried_outside(turn: Turn) -> bool:
    """Whether it called a tool or a delegate, or ran code that reads something."""
    session = pure_code.Session()
    return any(
        not session.is_pure(answers.source_in(result.request))
        if is_code(result)
        else result.is_delegate or not is_echo(result)
        for result in turn.results
    )


def has_computed(turn: Turn) -> bool:
    """Whether its code did more than print or return what the model had typed."""
    code = ""
    for result in filter(is_code, turn.results[-_MAX_CALLS:]):
        code += f"\n{result.request}"
        source = answers.source_in(result.request)
        is_new = pure_code.computes(source) and not is_echo(result._replace(request=code))
        if result.error is None and (is_new or pure_code.has_loop(source)):
            return True
    return False


def speaks_of_sources(turn: Turn, tools: Sequence[str]) -> bool:
    """Whether the model planned to consult a source, or says that it has, or that it remembers."""
    said = _said_in(turn)
    if plans := _plans_to_look_up(said):
        return True
    # A tool called `search` or `python` may be only a word in a sentence.
    names = [name for name in tools if "_" in name]
    for text in said:
        if plans is False and _TO_LOOK_UP.search(text):
            continue
        prose = _HEADING.sub("", answers.without_code(text))
        comments = _COMMENT.findall(answers.code_in(text))
        for sentence in (*sentences.SENTENCE.findall(prose), *comments):
            is_mentioned = _CONSULTING.search(sentence) or any(n in sentence for n in names)
            if is_mentioned and not _NOT_NEEDED.search(sentence):
                return True
    return False


def _plans_to_look_up(said: list[str]) -> bool | None:
    """Whether the model's first plan lists facts to look up. None if it has no such section."""
    section = next(filter(None, map(_TO_LOOK_UP.search, said)), None)
    return None if section is None else not _NOTHING.search(section[1][:_OPENING_CHARS])


def _said_in(turn: Turn) -> list[str]:
    calls = [call.step for call in turn.calls if call.request][-_MAX_CALLS:]
    return [answers.whole_text(answers.answer_of(call))[:_MAX_CHARS] for call in calls]

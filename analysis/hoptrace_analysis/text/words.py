"""Words, reduced to stems so that a reworded sentence still shares them."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache, lru_cache

_FUNCTION_WORDS = {
    "en": "a an the and or but of to in on at by for from with as is are was were be been it its "
    "this that these those i we you he she they my our your his her their me us them has have had "
    "do does did will would can could should so if than then there here which who what when how "
    "about into per also just now all any each s t ve ll re d m up out very please",
    "de": "der die das den dem des ein eine einen einem einer und oder aber von zu im in am an auf "
    "für mit als ist sind war wird werden wurde es ich wir sie er ihr ihre hat haben bei aus nach "
    "um zum zur vom auch noch dass sich",
    "fr": "le la les un une des du de et ou mais à au aux en dans sur pour par avec est sont été "
    "il elle je nous vous votre vos ce cette que qui l d se sa ses",
    "es": "el la los las un una y o pero de del a al en con por para es son está están fue se su "
    "sus tu te que lo le mi como",
    "pt": "o a os as um uma e ou mas de do da dos das em na com por para é são está foi se seu sua "
    "que ao você",
    "it": "il lo la i gli le un una e o ma di del della dei a al alla in nel con per è sono da si "
    "che suo sua",
    "nl": "de het een en of maar van te in op voor met als is zijn wordt ik we u je uw dat die er "
    "aan bij naar",
}
_QUALIFIERS = "no not little roughly nearly around approximately almost"
_BY_LANGUAGE = {language: frozenset(words.split()) for language, words in _FUNCTION_WORDS.items()}
_ALL_FUNCTION_WORDS = frozenset(_QUALIFIERS.split()).union(*_BY_LANGUAGE.values())
# Chinese and Japanese have no spaces, so each character stands for a word.
_CJK = "\u3040-\u30ff\u3400-\u9fff"
WORD = re.compile(rf"[{_CJK}]|[A-Z]{{2,}}(?![^\W\d_A-Z])|[^\W\d_{_CJK}][^\W\d_A-Z{_CJK}]*")
_STROKED = str.maketrans("łøđħ\u0131", "lodhi")  # Unicode does not decompose these.
_STEM_CHARS = 5  # Cutting a word this short also removes the endings of most other languages.
_SAMPLE_CHARS = 1000


def language_of(text: str) -> str | None:
    """The language whose function words are most frequent, or None for data such as JSON."""
    words = text[:_SAMPLE_CHARS].casefold().split()
    counts = {name: sum(map(known.__contains__, words)) for name, known in _BY_LANGUAGE.items()}
    best = max(counts, key=counts.__getitem__)
    return best if counts[best] else None


@lru_cache(maxsize=50_000)
def stem(word: str) -> str | None:
    """None for a word that carries no meaning of its own."""
    if word.casefold() in _ALL_FUNCTION_WORDS or (len(word) == 1 and word.isascii()):
        return None
    return _stemmer()(fold(word))[:_STEM_CHARS]


def positioned_stems(text: str) -> list[tuple[int, str]]:
    return [(word.start(), found) for word in WORD.finditer(text) if (found := stem(word[0]))]


def stems(text: str) -> set[str]:
    return {found for word in set(WORD.findall(text)) if (found := stem(word))}


def fold(text: str) -> str:
    """Lower case, without accents."""
    if text.isascii():
        return text.lower()
    decomposed = unicodedata.normalize("NFKD", text.casefold().translate(_STROKED))
    return "".join(char for char in decomposed if not unicodedata.combining(char))


def squash(text: str) -> str:
    """Only the letters and digits, so that spacing, punctuation and markup make no difference."""
    return re.sub(r"[\W_]+", "", fold(text))


@cache
def _stemmer() -> Callable[[str], str]:
    from snowballstemmer.english_stemmer import EnglishStemmer

    # A stemmer keeps its state while it works, so threads cannot share one.
    return lambda word: str(EnglishStemmer().stemWord(word))

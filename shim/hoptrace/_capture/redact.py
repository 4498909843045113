"""Masks secrets in text before it leaves the process."""

import functools
import re
import string

from hoptrace import _settings
from hoptrace._guard import Guard
from hoptrace._settings import MASK

_RULE_GUARD = Guard("apply a redact rule, so the text is withheld")
# Well-known formats of API key. For speed, each begins with a literal, which the regex engine can
# skip ahead to.
_KEY_PATTERNS = [
    re.compile(pattern)
    for pattern in [
        r"sk(?:-[\w-]{16,}|_(?:live|test)_[A-Za-z0-9]{16,})",
        r"x(?:ai-[A-Za-z0-9]{30,}|ox[abprs]-[\w-]{10,})",
        r"hf_[A-Za-z0-9]{30,}",
        r"g(?:h[pousr]_[A-Za-z0-9]{30,}|ithub_pat_\w{30,}|sk_[A-Za-z0-9]{16,})",
        r"A(?:Iza[\w-]{30,}|[KS]IA[A-Z0-9]{16})",
        r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
    ]
]
# Every such key is a word of at least 15 characters. Most text has none, which is quick to see once
# each character of a word has become a "w".
_LONG_WORD = b"w" * 15
_WORD_CHARACTERS = f"{string.ascii_letters}{string.digits}_.-".encode()
_TO_W = bytes.maketrans(_WORD_CHARACTERS, b"w" * len(_WORD_CHARACTERS))
# Names that label a secret. "token" alone is not one, because it would match usage counts.
_SECRET_NAME = re.compile(
    r"(?:(?:api|access|account|encryption|functions|master|private|secret|signing|subscription)"
    r"[_-]?keys?"
    r"|(?:api|access|auth|bearer|bot|csrf|(?<![a-z])id|private|refresh|security|session)[_-]?token"
    r"|secrets?|passw(?:or)?d|passphrase|authorization|cookies?|credentials?)(?:\.|\Z)",
    re.IGNORECASE,
)
_MAX_NAME_CHARS = 24
# Finds the last word of such a name, in lower-case text, where a value may follow.
_NAME_ENDINGS = [
    (word, re.compile(rf"""{word}{rest}(?=\\*["']?\s*[:=,])"""))
    for word, rest in [
        ("key", "s?"),
        ("token", ""),
        ("secret", "s?"),
        ("pass", "(?:word|wd|phrase)"),
        ("authorization", ""),
        ("cookie", "s?"),
        ("credential", "s?"),
    ]
]
# The value after a name is the last group that matches. It is quoted (in JSON, in JSON nested in
# JSON, or in Python), or else unquoted.
_VALUE = re.compile(
    r"""(?:"\s*[:,]\s*"|\s*=\s*"|: ")((?:[^"\\]|\\.)+)"""
    r"""|(?:\\"\s*[:,]\s*\\"|=\\")((?:[^"\\]|\\[^"])+)"""
    r"""|(?:'?\s*[:=]|',)\s*b?'([^']+)"""
    r"""|(?:=|: (?=\S*\d))([^\s"'&\\,;]{4,})"""
)
# A number, or the start of a list or an object, after a name in quotes.
_OTHER_VALUE = re.compile(r"""(\\*["'])\s*:\s*(-?\d[\d.eE+-]*|[\[{])""")
_BRACKET_OR_STRING = re.compile(r'\\.|"(?:[^"\\]|\\.)*"|[\[\]{}]')
# These HTTP headers have values with spaces, which run to the end of the line.
_HEADER_NAME = re.compile(r"""(?:\A|[\n"'-]|\\n)[ \t]*(?:authorization|cookie)\Z""")
_HEADER_VALUE = re.compile(r""":[ \t]*([^\s"'\\][^\r\n"'\\]*)""")
# Each secret is the pattern's group. It runs only on text that contains the word paired with it.
_UNNAMED_SECRETS = [
    (word, re.compile(pattern))
    for word, pattern in [
        ("bearer", r"bearer\s+(?=[\w.~+/-]{0,64}[\d_.-]\w|\w{20})([\w.~+/=-]{8,})"),
        ("://", r"://[^\s/:@]{0,100}:([^\s/@\"]{1,200})(?=@)"),
        ("-----", r"-----begin [a-z ]*private key-----([^-]+)"),
    ]
]


@functools.lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def redact(text: str) -> str:
    """Apply the built-in patterns, and then the user's rules."""
    if _LONG_WORD in text.encode("ascii", "replace").translate(_TO_W):
        for pattern in _KEY_PATTERNS:
            text = pattern.sub(_mask_key, text)
    if secrets := _find_secrets(text):
        parts, position = [], 0
        for start, end, mask in sorted(secrets):
            if start >= position:
                parts += [text[position:start], mask]
            position = max(position, end)
        text = "".join(parts) + text[position:]
    for rule in _settings.current.redactors:
        # If the rule fails, mask everything: the text may contain what it was meant to hide.
        redacted = MASK
        with _RULE_GUARD:
            redacted = "" + rule(text)  # Raises if the rule returns anything but text.
        text = redacted
    return text


def _mask_key(match: re.Match[str]) -> str:
    """Mask a key, unless the match starts inside a word, as "sk-" does in "risk-adjusted-..."."""
    before = match.string[max(match.start() - 2, 0) : match.start()]
    # An escape such as \n or %20 ends in a letter or digit, but is not part of a word.
    is_within_word = before[-1:].isalnum() and before not in ("\\n", "\\r", "\\t", "20")
    return match[0] if is_within_word else MASK


def _find_secrets(text: str) -> list[tuple[int, int, str]]:
    """Return the start and end of each secret that its context gives away, and what replaces it."""
    # Not `text.lower()`, which can change the length, and so the positions.
    lowered = text.lower() if text.isascii() else text.encode("ascii", "replace").decode().lower()
    found: list[tuple[int, int, str]] = []
    for hint, pattern in _UNNAMED_SECRETS:
        if hint[-1] in lowered and hint in lowered:  # Finding one character is much faster.
            found += ((*match.span(1), MASK) for match in pattern.finditer(lowered))
    for word, ending in _NAME_ENDINGS:
        position = lowered.find(word)
        while position >= 0 and (match := ending.search(lowered, position)):
            position = match.end()
            name = lowered[max(position - _MAX_NAME_CHARS, 0) : position]
            if is_secret_name(name.replace(".", " ")) and (
                value := _value_at(lowered, position, name)
            ):
                found.append(value)
                position = value[1]
    return found


def _value_at(text: str, position: int, name: str) -> tuple[int, int, str] | None:
    header = _HEADER_NAME.search(name) and _HEADER_VALUE.match(text, position)
    if header and (not name.endswith("cookie") or "=" in header[1]):
        return *header.span(1), MASK
    if value := _VALUE.match(text, position):
        return *value.span(value.lastindex or 0), MASK
    if other := _OTHER_VALUE.match(text, position):
        start, end = other.span(2)
        end = _end_of_brackets(text, start) if other[2] in "[{" else end
        return start, end, other[1] + MASK + other[1]  # In quotes, so that JSON stays valid.
    return None


def _end_of_brackets(text: str, start: int) -> int:
    """Return where the bracket at `start` closes, or the end of the text if it never does."""
    depth = 0
    for token in _BRACKET_OR_STRING.finditer(text, start):
        depth += (token[0] in "[{") - (token[0] in "]}")
        if depth == 0:
            return token.end()
    return len(text)

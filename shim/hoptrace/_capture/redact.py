"""Masks secrets in text before it leaves the process."""

import re

from hoptrace import _settings
from hoptrace._guard import Guard
from hoptrace._settings import MASK

# Well-known formats of API key. For speed, a pattern runs only on text that contains the character
# paired with it, and it begins with a literal, which the regex engine can skip ahead to.
_KEY_PATTERNS = [
    (character, re.compile(pattern))
    for character, pattern in [
        ("-", r"sk-[\w-]{16,}"),
        ("-", r"xai-[A-Za-z0-9]{30,}"),
        ("-", r"xox[abprs]-[\w-]{10,}"),
        ("_", r"gsk_[A-Za-z0-9]{16,}"),
        ("_", r"sk_(?:live|test)_[A-Za-z0-9]{16,}"),
        ("_", r"hf_[A-Za-z0-9]{30,}"),
        ("_", r"gh[pousr]_[A-Za-z0-9]{30,}"),
        ("_", r"github_pat_\w{30,}"),
        ("I", r"AIza[\w-]{30,}"),
        ("I", r"A[KS]IA[A-Z0-9]{16}"),
        ("J", r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*"),
    ]
]
# Names that label a secret. "token" alone is not one, because it would match usage counts.
_SECRET_LABELS = {
    "api": r"api[_-]?(?:key|token|secret)",
    "secret": r"secret(?:[_-]?(?:access_)?key)?",
    "passw": r"passw(?:or)?d",
    "token": r"(?:access|auth|bearer|refresh|session)[_-]?token",
}
_SECRET_NAME = re.compile(rf"(?:{'|'.join(_SECRET_LABELS.values())})\Z", re.IGNORECASE)
# The value after a label: quoted (in JSON, in JSON nested in JSON, or in Python) or unquoted.
_VALUE = (
    r"""(?:("\s*[:,]\s*"|\s*=\s*"|: ")(?:[^"\\]|\\.)+|(\\"\s*[:,]\s*\\"|=\\")(?:[^"\\]|\\[^"])+"""
    r"""|('?\s*[:=]\s*')[^'"]+|(=|: (?=\S*\d))[^\s"'&\\,;]{4,})"""
)
# A pattern runs only on text that contains the word paired with it. The text that its groups match
# is the label and is kept; the rest of the match is masked.
_LABELLED_PATTERNS = [
    (word, re.compile(pattern, re.IGNORECASE))
    for word, pattern in [
        ("bearer", r"(bearer\s+)(?=[\w.~+/-]{0,64}[\d_.-]\w|\w{20})[\w.~+/=-]{8,}"),
        ("basic ", r"""(authorization\\?["']?\s*[:=]\s*\\?["']?basic )[\w+/=]+"""),
        ("://", r"(://[^\s/:@]{0,100}:)[^\s/@\"]{1,200}(?=@)"),
        ("-----", r"(-----BEGIN [A-Z ]*PRIVATE KEY-----)[^-]+"),
        *((word, f"({label}){_VALUE}") for word, label in _SECRET_LABELS.items()),
    ]
]


def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def _mask_value(match: re.Match[str]) -> str:
    return "".join(filter(None, match.groups())) + MASK


def _mask_key(match: re.Match[str]) -> str:
    """Mask a key, unless the match starts inside a word, as "sk-" does in "risk-adjusted-..."."""
    before = match.string[max(match.start() - 2, 0) : match.start()]
    # An escape such as \n or %20 ends in a letter or digit, but is not part of a word.
    is_within_word = before[-1:].isalnum() and before not in ("\\n", "\\r", "\\t", "20")
    return match[0] if is_within_word else MASK


def redact(text: str) -> str:
    """Apply the built-in patterns, and then the user's rules."""
    for character, pattern in _KEY_PATTERNS:
        if character in text:
            text = pattern.sub(_mask_key, text)
    lowered = text.lower()
    for word, pattern in _LABELLED_PATTERNS:
        if word in lowered:
            text = pattern.sub(_mask_value, text)
    for rule in _settings.current.redactors:
        # If the rule fails, mask everything: the text may contain what it was meant to hide.
        redacted = MASK
        with Guard("apply a redact rule, so the text is withheld"):
            redacted = "" + rule(text)  # Raises if the rule returns anything but text.
        text = redacted
    return text

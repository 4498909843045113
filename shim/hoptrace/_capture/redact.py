"""Masks secrets in text before it leaves the process."""

import re

from hoptrace import _settings
from hoptrace._guard import Guard
from hoptrace._settings import MASK

# Each runs only on text that holds the one character before it, which takes next to no time to
# find, and begins with a literal, which the regex engine can skip ahead to.
_KEYS = [
    (sign, re.compile(pattern))
    for sign, pattern in [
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
# A bare "token" is no label: it would hit usage counts.
_LABELS = {
    "api": r"api[_-]?(?:key|token|secret)",
    "secret": r"secret(?:[_-]?(?:access_)?key)?",
    "passw": r"passw(?:or)?d",
    "token": r"(?:access|auth|bearer|refresh|session)[_-]?token",
}
_SECRET_NAME = re.compile(rf"(?:{'|'.join(_LABELS.values())})\Z", re.IGNORECASE)
# After a label: a quoted value in JSON, in JSON within JSON or in Python, or an unquoted one.
_VALUE = (
    r"""(?:("\s*[:,]\s*"|\s*=\s*"|: ")(?:[^"\\]|\\.)+|(\\"\s*[:,]\s*\\"|=\\")(?:[^"\\]|\\[^"])+"""
    r"""|('?\s*[:=]\s*')[^'"]+|(=|: (?=\S*\d))[^\s"'&\\,;]{4,})"""
)
# Each runs only on text that holds the word before it. What its groups match is kept.
_LABELLED = [
    (word, re.compile(pattern, re.IGNORECASE))
    for word, pattern in [
        ("bearer", r"(bearer\s+)(?=[\w.~+/-]{0,64}[\d_.-]\w|\w{20})[\w.~+/=-]{8,}"),
        ("basic ", r"""(authorization\\?["']?\s*[:=]\s*\\?["']?basic )[\w+/=]+"""),
        ("://", r"(://[^\s/:@]{0,100}:)[^\s/@\"]{1,200}(?=@)"),
        ("-----", r"(-----BEGIN [A-Z ]*PRIVATE KEY-----)[^-]+"),
        *((word, f"({label}){_VALUE}") for word, label in _LABELS.items()),
    ]
]


def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def _mask_value(match: re.Match[str]) -> str:
    return "".join(filter(None, match.groups())) + MASK


def _mask_key(match: re.Match[str]) -> str:
    """Unless it is the tail of a word, as in "risk-adjusted-return-on-capital"."""
    before = match.string[max(match.start() - 2, 0) : match.start()]
    is_within_word = before[-1:].isalnum() and before not in ("\\n", "\\r", "\\t", "20")
    return match[0] if is_within_word else MASK


def redact(text: str) -> str:
    for sign, pattern in _KEYS:
        if sign in text:
            text = pattern.sub(_mask_key, text)
    lowered = text.lower()
    for word, pattern in _LABELLED:
        if word in lowered:
            text = pattern.sub(_mask_value, text)
    for rule in _settings.current.redactors:
        # If the rule fails, the text may hold just what it was meant to hide.
        redacted = MASK
        with Guard("apply a redact rule, so the text is withheld"):
            redacted = "" + rule(text)
        text = redacted
    return text

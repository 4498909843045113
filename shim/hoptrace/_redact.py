"""Masks secrets in text before it leaves the process."""

import re

from hoptrace import _settings
from hoptrace._guard import Guard
from hoptrace._settings import MASK

# Each pattern runs only on text that holds its marker: a substring search is far cheaper.
_KEYS = [
    (marker, re.compile(rf"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])){pattern}"))
    for marker, pattern in [
        ("sk-", r"sk-[\w-]{16,}"),
        ("k_", r"(?:gsk|[sr]k_live|[sr]k_test)_[A-Za-z0-9]{16,}"),
        ("AIza", r"AIza[\w-]{30,}"),
        ("IA", r"A[KS]IA[A-Z0-9]{16}"),
        ("hf_", r"hf_[A-Za-z0-9]{30,}"),
        ("xai-", r"xai-[A-Za-z0-9]{30,}"),
        ("xox", r"xox[abprs]-[\w-]{10,}"),
        ("gh", r"gh[pousr]_[A-Za-z0-9]{30,}"),
        ("github_pat_", r"github_pat_\w{30,}"),
        ("eyJ", r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*"),
    ]
]
# These keep their first group, the label. A bare "token" is no label: it would hit usage counts.
_LABELLED = [
    (marker, re.compile(pattern, re.IGNORECASE))
    for marker, pattern in [
        ("bearer", r"(bearer\s+)(?=[\w.~+/-]{0,64}[\d_.-]\w|\w{20})[\w.~+/=-]{8,}"),
        ("key", r"""((?:api|secret|access)[_-]?key\\?["']?\s*[:=]\s*\\?["'])[^"'\\]+"""),
        ("key", r"((?:api|secret|access)[_-]?key(?:=|: ))[\w.~+/-]{8,}"),
        ("password", r"""(password\\?["']?\s*[:=]\s*\\?["'])[^"'\\]+"""),
        ("_token", r"""((?:access|auth|refresh)_token\\?["']?\s*[:=]\s*\\?["'])[^"'\\]+"""),
    ]
]


def redact(text: str) -> str:
    for marker, pattern in _KEYS:
        if marker in text:
            text = pattern.sub(MASK, text)
    lowered = text.lower()
    for marker, pattern in _LABELLED:
        if marker in lowered:
            text = pattern.sub(rf"\1{MASK}", text)
    for rule in _settings.current.redactors:
        # If the rule fails, the text may hold just what it was meant to hide.
        redacted = MASK
        with Guard("apply a redact rule, so the text is withheld"):
            redacted = "" + rule(text)
        text = redacted
    return text

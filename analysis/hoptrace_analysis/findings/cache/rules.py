"""How each model's prompt cache works, as its provider documented it in December 2026.

- https://platform.claude.com/docs/en/build-with-claude/prompt-caching
- https://docs.aws.amazon.com/bedrock/latest/userguide/prompt-caching.html
- https://developers.openai.com/api/docs/guides/prompt-caching
- https://ai.google.dev/gemini-api/docs/caching
"""

import re
from functools import lru_cache
from typing import NamedTuple

MINUTE_S, HOUR_S = 60, 3600
SMALLEST_MINIMUM = 512


class CacheRules(NamedTuple):
    min_tokens: int  # No shorter prefix is cached.
    lifetime_s: int | None = None  # How long an unused entry is sure to last, if that is stated.
    is_opt_in: bool = False  # Only what a request marks is cached, and it may ask for an hour.
    is_documented: bool = True


def _claude(min_tokens: int) -> CacheRules:
    return CacheRules(min_tokens, 5 * MINUTE_S, is_opt_in=True)


_END = r"(?!\d|-\d\b)"  # So that 4 does not match 4-5, but does match 4-20250514.
# The first match applies. A dot in a name is read as a hyphen.
_RULES = (
    (r"anthropic-claude-opus-4-7", _claude(4096)),  # On Bedrock.
    (r"claude-(opus-4-7|mythos-preview|3-5-haiku|haiku-3-5|3-haiku)", _claude(2048)),
    (rf"claude-(opus-5|fable-5|mythos-5|sonnet-5-5|haiku-5-5)(-[15])?{_END}", _claude(512)),
    (rf"claude-(opus-4(-[018])?|sonnet-4(-[056])?|sonnet-5){_END}|claude-3-", _claude(1024)),
    (r"claude-", _claude(4096)),  # Opus 4.5 and 4.6, Haiku 4.5, and any that is not listed.
    (r"\bgpt-(5-[5-9]\b|[6-9]\b)", CacheRules(1024, 30 * MINUTE_S)),
    (r"\bgpt-(4o(?!-2024-05-13)|4-1\b|5\b)|(^|/)o[134]\b", CacheRules(1024, 5 * MINUTE_S)),
    (r"gemini-2-5", CacheRules(2048)),
    (r"gemini-[3-9]", CacheRules(4096)),
)
# Another model is given the largest minimum that is known.
_UNDOCUMENTED = CacheRules(4096, is_documented=False)


@lru_cache(maxsize=1024)
def rules_for(*names: str | None) -> CacheRules:
    """The rules for the first of a model's names that is known."""
    plain = (name.lower().replace(".", "-") for name in names if name)
    found = (rules for name in plain for pattern, rules in _RULES if re.search(pattern, name))
    return next(found, _UNDOCUMENTED)

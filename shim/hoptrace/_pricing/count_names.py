"""Says what a count of tokens or money means, from the words in its name.

Providers and emitters have hundreds of names for a dozen counts, but build them from few words:
`cache_read_input_tokens`, `inputTokenDetails.cacheReadTokens` and `prompt_cache_hit_tokens` are the
same. A name with a word that is not listed here is `UNREAD`, and is never guessed at.
"""

import re
from functools import lru_cache

UNREAD = "unread"
_WORD = re.compile(r"\d+(?:m|hr?)(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_MEANINGS = {
    word: words[0]
    for words in map(
        str.split,
        [
            "input prompt in",
            "output completion candidates generated generation out",
            "cache cached",
            "read hit reads",
            "write creation written writes ephemeral",
            "uncached miss no non",
            "reasoning thinking",
            "thoughts thought",
            "image document",
            "tier priority flex",
            "cost costs usd",
            "1h 1hr",
            *("text", "audio", "video", "tool", "compaction", "5m", "30m", "12h"),
        ],
    )
    for word in words
}
_FILLER = frozenset(
    str.split(
        "token tokens count counts usage details detail metadata num total billed units by "
        "modality content use ttl eval aggregated above"
    )
)
# A number with one of these words is a setting, a time, or a part that is billed with its whole.
_NOT_BILLED = frozenset(
    str.split(
        "max min limit budget window remaining threshold percent ratio rate per time ttft "
        "duration latency ms first id index timestamp expires estimated prediction initial "
        "established fetch sources currency size age version status"
    )
)
# Whole names that the words above would misread.
_FIELDS = {
    "eval count": "output",
    "request tokens": "input",
    "response tokens": "output",
    "response token count": "output",
    "server tool use web search requests": "web_searches",
    "grounding tool count google search count": "web_searches",
    "prompt tokens details web search requests": "web_searches",
    "prompt tokens details image count": UNREAD,
    "search units": "rerank_searches",
    "cost in usd ticks": "cost_ticks",
    "response cost": "cost",
}
_COSTS = {"cost": "cost", "cost input": "input_cost", "cost output": "output_cost"}
_MODALITIES = ("text", "audio", "image", "video")
_NAMESPACE_END = re.compile(r"(?:.*\.)?(?:\w*[uU]sage\w*|token_count)\.(?=.)")


def words_of(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


@lru_cache(maxsize=4096)
def field_of_attribute(key: str) -> str | None:
    """Return what a span's attribute counts, or None if it is not a count of tokens or money."""
    words = set(words_of(key))
    is_count = words & {"token", "tokens"} or key.startswith(("gen_ai.usage.", "ai.usage."))
    if not (is_count or "cost" in words) or words & _NOT_BILLED:
        return None
    if key == "openclaw.context.tokens":  # How full the context is.
        return None
    if key == "gen_ai.client.token.usage":
        return "total"
    if namespace := _NAMESPACE_END.match(key):
        return field_of(key[namespace.end() :])
    segments = key.split(".")
    while len(segments) > 1 and not any(word in _MEANINGS for word in words_of(segments[0])):
        del segments[0]
    return field_of(".".join(segments))


@lru_cache(maxsize=4096)
def field_of(path: str) -> str | None:
    """Return what a field of a usage object counts, or None if it is known not to be billed."""
    words = words_of(re.sub(r"^response(?=_?[tT]okens_?[dD]etails)", "output", path))
    if field := _FIELDS.get(" ".join(words)):
        return field
    if _NOT_BILLED.intersection(words):
        return None
    tags = {_MEANINGS.get(word, UNREAD) for word in words if word not in _FILLER}
    if "cost" in tags:
        return _COSTS.get(" ".join(sorted(tags)), "cost_part")
    if UNREAD in tags or {"input", "output"} <= tags:
        return UNREAD
    if not tags:
        return "total" if "total" in words else UNREAD
    return _token_field(tags)


def _token_field(tags: set[str]) -> str | None:
    side = "output" if "output" in tags else "input"
    modality = next((each for each in _MODALITIES if each in tags), None)
    if "compaction" in tags:
        return f"compaction_{side}" if len(tags) == 2 else UNREAD
    if "uncached" in tags:
        return "uncached"
    if lifetime := tags & {"5m", "30m", "1h", "12h"}:
        return f"cache_write_{min(lifetime)}"
    if modality == "text":
        return None  # Text is what remains when the other modalities are taken away.
    if tags & {"cache", "read", "write"}:
        kind = "write" if "write" in tags else "read"
        return f"cache_{modality}_{kind}_tokens" if modality else f"cache_{kind}"
    if tags & {"reasoning", "thoughts"}:
        return "thoughts" if "thoughts" in tags else "reasoning"
    if "tool" in tags:
        return f"tool_{modality}" if modality else "tool_input" if side == "input" else UNREAD
    if modality:
        return f"{side}_{modality}_tokens"
    return f"{side}_tier" if "tier" in tags else side

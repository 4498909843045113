"""Page URLs. A page's URL is all the state that it has."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlencode, urlsplit

_MAX_PAGE_NUMBER = 10**9
# `where` is the one parameter that a URL may repeat. An address keeps its values joined by this.
_SEPARATOR = "\x1f"
# Older spellings of parameters' values. They still work, so that saved links do.
_ALIASES = {("sort", "dearest"): "cost", ("runs", "dearest"): "cost", ("tab", "money"): "cost"}


@dataclass(frozen=True, slots=True)
class Address:
    """A parsed URL: the page's name and its query parameters."""

    page: str = ""
    parameters: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # Aliases are replaced here, so that no link made from this address repeats one.
        canonical = {
            name: _ALIASES.get((name, value), value) for name, value in self.parameters.items()
        }
        object.__setattr__(self, "parameters", canonical)

    @classmethod
    def parse(cls, url: str) -> "Address":
        parts = urlsplit(url)
        return cls.from_pairs(parts.path.strip("/"), parse_qsl(parts.query))

    @classmethod
    def from_pairs(cls, page: str, pairs: Iterable[tuple[str, str]]) -> "Address":
        pairs = list(pairs)
        where = _SEPARATOR.join(value for name, value in pairs if name == "where")
        return cls(page, dict(pairs) | ({"where": where} if where else {}))

    @property
    def where(self) -> list[str]:
        """The filter, as the `KEY=VALUE` texts that `--where` takes."""
        return _split(self.parameters.get("where", ""))

    def get(self, name: str) -> str | None:
        return self.parameters.get(name) or None

    def choice(self, name: str, options: Collection[str]) -> str:
        """The parameter's value if it is one of the options, or else the first option."""
        value = self.get(name)
        return value if value is not None and value in options else next(iter(options))

    @property
    def page_number(self) -> int:
        text = self.get("page") or ""
        return min(max(int(text[:12]), 1), _MAX_PAGE_NUMBER) if text.isdecimal() else 1

    def link_with(self, **changes: object) -> str:
        """The URL of this page with some parameters changed. None removes a parameter."""
        if "span" in changes:  # Another step starts folded, and the Steps tab turns to its page.
            changes = (
                {"open": None} | ({"page": None} if self.get("tab") == "steps" else {}) | changes
            )
        return url(self.page, **{**self.parameters, **changes})

    def link_to(self, page: str, /, **parameters: object) -> str:
        """The URL of another page, with the same time range, time zone and filter."""
        kept = {name: self.get(name) for name in ("since", "until", "tz", "where")}
        return url(page, **{**kept, **parameters})

    def link_to_run(self, run_id: str, span_id: str | None = None) -> str:
        return self.link_to("postmortem", run=run_id, span=span_id)

    def __str__(self) -> str:
        return self.link_with()


def url(page: str, /, **parameters: object) -> str:
    present = {name: value for name, value in parameters.items() if value not in (None, "")}
    if isinstance(where := present.get("where"), str):
        present["where"] = _split(where)
    return f"/{page}?{urlencode(present, True, errors='replace', safe=':')}".removesuffix("?")


def _split(where: str) -> list[str]:
    return list(dict.fromkeys(filter(None, where.split(_SEPARATOR))))

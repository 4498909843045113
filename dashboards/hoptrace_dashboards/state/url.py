"""A view's URL, which is all the state that it has."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlencode, urlsplit

_MOST_PAGES = 10**9


@dataclass(frozen=True, slots=True)
class Address:
    page: str = ""
    parameters: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, url: str) -> "Address":
        parts = urlsplit(url)
        return cls(parts.path.strip("/"), dict(parse_qsl(parts.query)))

    def get(self, name: str) -> str | None:
        return self.parameters.get(name) or None

    def choice(self, name: str, among: Collection[str]) -> str:
        """The first is the default."""
        value = self.get(name)
        return value if value is not None and value in among else next(iter(among))

    @property
    def page_number(self) -> int:
        text = self.get("page") or ""
        return min(max(int(text[:12]), 1), _MOST_PAGES) if text.isdecimal() else 1

    def but(self, **changes: object) -> str:
        """The URL of this view with some parameters changed, or with None left out."""
        return url(self.page, **{**self.parameters, **changes})

    def to(self, page: str, /, **parameters: object) -> str:
        """The URL of another page, for the same time."""
        return url(page, **{"since": self.get("since"), "until": self.get("until"), **parameters})

    def to_run(self, run_id: str, span_id: str | None = None) -> str:
        return self.to("postmortem", run=run_id, span=span_id)

    def __str__(self) -> str:
        return self.but()


def url(page: str, /, **parameters: object) -> str:
    given = {name: value for name, value in parameters.items() if value not in (None, "")}
    return f"/{page}?{urlencode(given, errors='replace', safe=':')}".removesuffix("?")

"""What `init` and the environment say."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

Rule = str | re.Pattern[str] | Callable[[str], str]
MASK = "[redacted]"


@dataclass(frozen=True, slots=True)
class Settings:
    service: str | None = None
    endpoint: str | None = None
    store: Path | None = None
    capture_content: bool = True
    redactors: tuple[Callable[[str], str], ...] = ()


current = Settings()


def store_path(given: str | os.PathLike[str] | None = None) -> Path:
    return Path(given or os.environ.get("HOPTRACE_STORE") or ".hoptrace").expanduser().absolute()


def traces_url(endpoint: str) -> str:
    """The URL to post spans to, from a collector's base URL or the full one."""
    parts = urlsplit(endpoint)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError(f"the endpoint must be a URL like http://127.0.0.1:4318, not {endpoint!r}")
    base = endpoint.rstrip("/")
    return base if base.endswith("/v1/traces") else f"{base}/v1/traces"


def redactors(rules: Rule | Iterable[Rule] | None) -> tuple[Callable[[str], str], ...]:
    if rules is None:
        return ()
    if isinstance(rules, str | re.Pattern) or callable(rules):
        rules = [rules]
    return tuple(rule if callable(rule) else _masker(re.compile(rule)) for rule in rules)


def _masker(pattern: re.Pattern[str]) -> Callable[[str], str]:
    return lambda text: pattern.sub(MASK, text)

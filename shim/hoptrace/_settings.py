"""What `init` and the environment say."""

import functools
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from hoptrace._guard import Guard

_SPOOL_MB = 1024
Rule = str | re.Pattern[str] | Callable[[str], str]
MASK = "[redacted]"


@dataclass(frozen=True, slots=True)
class Settings:
    service: str | None = None
    endpoint: str | None = None
    store: Path | None = None
    capture_content: bool = True
    instrument_clients: bool = True
    redactors: tuple[Callable[[str], str], ...] = ()


current = Settings()


def store_url(given: object = None) -> str | None:
    """Commands take a collector's URL for a store, so the shim may be given one too."""
    store = given or os.environ.get("HOPTRACE_STORE")
    return store if isinstance(store, str) and store.startswith(("http://", "https://")) else None


def store_path(given: str | os.PathLike[str] | None = None) -> Path:
    folder = None if store_url(given) else given or os.environ.get("HOPTRACE_STORE")
    return Path(folder or ".hoptrace").expanduser().absolute()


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
    return functools.partial(pattern.sub, MASK)


def spool_limit_bytes() -> int:
    with Guard("read HOPTRACE_SPOOL_MB, so the spool's limit is the default"):
        return int(float(os.environ.get("HOPTRACE_SPOOL_MB") or _SPOOL_MB) * 2**20)
    return _SPOOL_MB * 2**20


def token() -> str | None:
    """What to show a collector. It tells for itself whether that may read."""
    given = os.environ.get("HOPTRACE_TOKEN") or os.environ.get("HOPTRACE_INGEST_TOKEN")
    return given.strip() if given else None


def is_disabled() -> bool:
    return os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"

"""The shim's settings, from the arguments of `init` and from environment variables."""

import functools
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from hoptrace._guard import Guard

_DEFAULT_SPOOL_MB = 1024
RedactionRule = str | re.Pattern[str] | Callable[[str], str]
MASK = "[redacted]"


@dataclass(frozen=True)
class Settings:
    """The validated arguments of `init`."""

    service: str | None = None
    endpoint: str | None = None
    store: Path | None = None
    capture_content: bool = True
    instrument_clients: bool = True
    redactors: tuple[Callable[[str], str], ...] = ()
    patch_threads: bool = True
    patch_processes: bool = True
    patch_exit: bool = True
    has_lost_redactors: bool = False  # They could not be pickled for a child process.

    def __getstate__(self) -> list[Any]:
        return [getattr(self, field.name) for field in fields(self)]

    def __setstate__(self, values: list[Any]) -> None:
        """A pickle from an earlier release has fewer fields, so the rest get their defaults."""
        Settings.__init__(self, *values)

    def with_defaults_from(self, parent: "Settings") -> "Settings":
        """Return these settings, with a parent process's in place of those that were never set."""
        unset = {f.name for f in fields(self) if getattr(self, f.name) == f.default}
        if self.store is not None:
            unset.discard("endpoint")
        # A parent that cannot pickle its rules turns content off, but this process has its own.
        if self.redactors and parent.has_lost_redactors:
            unset.discard("capture_content")
        return replace(self, **{name: getattr(parent, name) for name in unset})


current = Settings()


def store_url(store: object = None) -> str | None:
    """Return `store`, or by default `HOPTRACE_STORE`, if it is a URL rather than a folder.

    Commands accept a collector's URL in place of a store, so the shim accepts one too.
    """
    store = store or os.environ.get("HOPTRACE_STORE")
    return store if isinstance(store, str) and store.startswith(("http://", "https://")) else None


def store_path(store: str | os.PathLike[str] | None = None) -> Path:
    """Return the store's absolute folder. If the store is a URL, that is the default folder."""
    folder = None if store_url(store) else store or os.environ.get("HOPTRACE_STORE")
    return Path(folder or ".hoptrace").expanduser().absolute()


def traces_url(endpoint: str) -> str:
    """Return the URL to post spans to, given either that URL or the collector's base URL."""
    parts = urlsplit(endpoint)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError(f"the endpoint must be a URL like http://127.0.0.1:4318, not {endpoint!r}")
    base = endpoint.rstrip("/")
    return base if base.endswith("/v1/traces") else f"{base}/v1/traces"


def compile_redactors(
    rules: RedactionRule | Iterable[RedactionRule] | None,
) -> tuple[Callable[[str], str], ...]:
    """Turn the `redact` argument of `init` into functions from text to text."""
    if rules is None:
        return ()
    if isinstance(rules, str | re.Pattern) or callable(rules):
        rules = [rules]
    return tuple(rule if callable(rule) else _pattern_redactor(re.compile(rule)) for rule in rules)


def _pattern_redactor(pattern: re.Pattern[str]) -> Callable[[str], str]:
    return functools.partial(pattern.sub, MASK)


def spool_limit_bytes() -> int:
    with Guard("read HOPTRACE_SPOOL_MB, so the default limit applies"):
        return int(float(os.environ.get("HOPTRACE_SPOOL_MB") or _DEFAULT_SPOOL_MB) * 2**20)
    return _DEFAULT_SPOOL_MB * 2**20


def token() -> str | None:
    """Return the bearer token to send to a collector, which decides what access it grants."""
    value = os.environ.get("HOPTRACE_TOKEN") or os.environ.get("HOPTRACE_INGEST_TOKEN")
    return value.strip() if value else None


def is_disabled() -> bool:
    return os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"

"""Reads a store's prices.toml or findings.toml, and notices when it changes."""

from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

from hoptrace._pricing.toml_file import SettingsError, decode_text
from hoptrace_analysis.attribution.settings import SettingsFile

T = TypeVar("T")


def read_bytes(path: Path) -> bytes:
    """A missing file is treated as an empty one."""
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise SettingsError(f"cannot read {path} ({error.strerror}); check it") from None


class WatchedFile(Generic[T]):
    """The `text` and `version` of the last valid file, as of the last `refresh`."""

    def __init__(self, kind: SettingsFile[T], folder: Path | None, text: str, version: str) -> None:
        """`text` is the last valid file that the store has seen, and its facts have `version`."""
        self.kind = kind
        self._path = folder / kind.name if folder else None
        self.text, self.version = text, version
        self.error: str | None = None  # What is wrong with the file as it is now.
        self._last_read: str | None = None
        self._parsed: T | None = None

    def refresh(self) -> None:
        previous, self._last_read = self._last_read, None
        try:
            data = read_bytes(self._path) if self._path else b""
            self._last_read = decode_text(data, str(self._path))
            if self._last_read != previous:
                self._adopt(self._last_read)
                self.error = None
        except SettingsError as error:
            self.error = str(error)
            with suppress(SettingsError):  # A newer price list may lack a model that it names.
                self._adopt(self.text)

    def parse(self) -> T:
        """Return the settings. They are parsed on demand, as prices load the whole price list."""
        if self._parsed is None:
            kind = self.kind
            self._parsed = kind.read(self.text, kind.name) if self.version else kind.default
        return self._parsed

    def _adopt(self, text: str) -> None:
        version = self.kind.version(text, str(self._path))
        if version != self.version:
            self._parsed = self.kind.read(text, str(self._path))
        self.text, self.version = text, version

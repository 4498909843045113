"""The store's prices.toml, as it is just now."""

import codecs
from pathlib import Path

from hoptrace_analysis.pricing import price_file
from hoptrace_analysis.pricing.custom_prices import FILE, NO_CUSTOM_PRICES, CustomPrices
from hoptrace_analysis.pricing.price_file import PricesError


class OwnPrices:
    def __init__(self, folder: Path | None) -> None:
        self._path = folder / FILE if folder else None
        self.text = ""
        self._book: CustomPrices | None = NO_CUSTOM_PRICES
        self._mistake: str | None = None
        self.version = ""

    def refresh(self) -> None:
        text = self._read()
        if text != self.text:
            self.version = price_file.version(text, str(self._path))
            self.text, self._book, self._mistake = text, None, None

    def book(self) -> CustomPrices:
        """Checked only when needed, since that loads the price list."""
        if self._book is None and self._mistake is None:
            try:
                self._book = price_file.read(self.text, str(self._path))
            except PricesError as error:
                self._mistake = str(error)
        if self._book is None:
            raise PricesError(self._mistake)
        return self._book

    def _read(self) -> str:
        try:
            data = self._path.read_bytes() if self._path else b""
        except FileNotFoundError:
            return ""
        except OSError as error:
            raise PricesError(f"cannot read {self._path} ({error.strerror}); check it") from None
        return decoded(data, str(self._path))


def decoded(data: bytes, location: str) -> str:
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise PricesError(f"{location}, line {line}: not UTF-8; save it as that") from None

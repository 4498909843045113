"""Reads the store's prices.toml, and notices when it changes."""

from contextlib import suppress
from pathlib import Path

from hoptrace._pricing import price_file
from hoptrace._pricing.custom_prices import FILE, NO_CUSTOM_PRICES, CustomPrices
from hoptrace._pricing.price_file import PricesError, decode_text


class CustomPricesFile:
    """The `text` and `version` of a store's last valid prices.toml, as of the last `refresh`."""

    def __init__(self, folder: Path | None, text: str, version: str) -> None:
        """`text` is the last valid file that the store has seen, and `version` priced its facts."""
        self._path = folder / FILE if folder else None
        self.text, self.version = text, version
        self.error: str | None = None  # What is wrong with the file as it is now.
        self._last_read: str | None = None
        self._prices: CustomPrices | None = None

    def refresh(self) -> None:
        previous, self._last_read = self._last_read, None
        try:
            self._last_read = self._read()
            if self._last_read != previous:
                self._adopt(self._last_read)
                self.error = None
        except PricesError as error:
            self.error = str(error)
            with suppress(PricesError):  # A newer price list may lack a model that it names.
                self._adopt(self.text)

    def parse(self) -> CustomPrices:
        """Return the prices. They are parsed on demand, as that loads the whole price list."""
        if self._prices is None:
            self._prices = price_file.read(self.text) if self.version else NO_CUSTOM_PRICES
        return self._prices

    def _adopt(self, text: str) -> None:
        version = price_file.version(text, str(self._path))
        if version != self.version:
            self._prices = price_file.read(text, str(self._path))
        self.text, self.version = text, version

    def _read(self) -> str:
        try:
            data = self._path.read_bytes() if self._path else b""
        except FileNotFoundError:
            return ""
        except OSError as error:
            raise PricesError(f"cannot read {self._path} ({error.strerror}); check it") from None
        return decode_text(data, str(self._path))

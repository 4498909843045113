"""Reads the store's prices.toml, and notices when it changes."""

from pathlib import Path

from hoptrace._pricing import price_file
from hoptrace._pricing.custom_prices import FILE, NO_CUSTOM_PRICES, CustomPrices
from hoptrace._pricing.price_file import PricesError, decode_text


class CustomPricesFile:
    """The `text` and `version` of a store's prices.toml, as of the last `refresh`."""

    def __init__(self, folder: Path | None) -> None:
        self._path = folder / FILE if folder else None
        self.text = ""
        self._prices: CustomPrices | None = NO_CUSTOM_PRICES
        self._error: str | None = None
        self.version = ""

    def refresh(self) -> None:
        text = self._read()
        if text != self.text:
            self.version = price_file.version(text, str(self._path))
            self.text, self._prices, self._error = text, None, None

    def parse(self) -> CustomPrices:
        """Return the prices, or raise `PricesError` if the file is invalid.

        The file is parsed only on demand, because validating it loads the whole price list.
        """
        if self._prices is None and self._error is None:
            try:
                self._prices = price_file.read(self.text, str(self._path))
            except PricesError as error:
                self._error = str(error)
        if self._prices is None:
            raise PricesError(self._error)
        return self._prices

    def _read(self) -> str:
        try:
            data = self._path.read_bytes() if self._path else b""
        except FileNotFoundError:
            return ""
        except OSError as error:
            raise PricesError(f"cannot read {self._path} ({error.strerror}); check it") from None
        return decode_text(data, str(self._path))

"""What the facts depend on besides the spans: the files that a user keeps in a store or a lake."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from hoptrace._pricing import custom_prices, price_file
from hoptrace._pricing.custom_prices import NO_CUSTOM_PRICES, CustomPrices
from hoptrace_analysis.attribution import findings_file
from hoptrace_analysis.attribution.findings_file import FindingsOff

T = TypeVar("T")


class Settings(NamedTuple):
    prices: CustomPrices = NO_CUSTOM_PRICES
    findings_off: FindingsOff = frozenset()


NO_SETTINGS = Settings()


@dataclass(frozen=True, slots=True)
class SettingsFile(Generic[T]):
    """One kind of file. Its functions take its text and location, and may raise `SettingsError`."""

    name: str
    read: Callable[[str, str], T]
    # A hash that changes with the file's meaning. It is empty if the file sets nothing.
    version: Callable[[str, str], str]
    default: T
    affects: str  # For messages.
    # The last valid file, and what is wrong with the present one.
    text_table: str
    error_table: str


PRICES = SettingsFile(
    name=custom_prices.FILE,
    read=price_file.read,
    version=price_file.version,
    default=NO_SETTINGS.prices,
    affects="costs",
    text_table="internal.own_prices",
    error_table="internal.prices_error",
)
FINDINGS = SettingsFile(
    name=findings_file.FILE,
    read=findings_file.read,
    version=findings_file.version,
    default=NO_SETTINGS.findings_off,
    affects="findings",
    text_table="internal.findings_file",
    error_table="internal.findings_error",
)
FILES: tuple[SettingsFile[Any], ...] = PRICES, FINDINGS

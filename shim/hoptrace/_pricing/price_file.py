"""Parses prices.toml. Each error names its line and its fix."""

import hashlib
import json
import re
import tomllib
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime
from difflib import get_close_matches
from typing import Any

from hoptrace._errors import HoptraceError, did_you_mean
from hoptrace._pricing import price_list
from hoptrace._pricing.custom_prices import (
    FILE,
    MAKER,
    CustomPrices,
    DatedRates,
    key_for,
    matches_pattern,
)
from hoptrace._pricing.rates import CUSTOM_UNITS, listed_rates

_SECTIONS = ("aliases", "models", "discounts", "tools", "hosts", "not_billed")
_RATES = (
    *("input", "output", "cache_read", "cache_write", "cache_write_1h", "reasoning", "per_call"),
    *CUSTOM_UNITS,
)
_DATES = ("from", "until")
_MAX_RATE = 1e9
_QUOTING_HINT = "a name with anything but letters, digits, - and _ needs quotes"
_Keys = tuple[str, ...]


class PricesError(HoptraceError):
    """The custom prices are invalid."""


class _EntryError(Exception):
    def __init__(self, keys: _Keys, problem: str) -> None:
        super().__init__(problem)
        self.keys = keys


def decode_text(data: bytes, location: str) -> str:
    """Decode a settings file that is UTF-8, with or without a BOM, or UTF-16."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise PricesError(f"{location}, line {line}: not UTF-8; save the file as UTF-8") from None


def version(text: str, location: str = FILE) -> str:
    """A hash of the file's values, which ignores comments. Empty if the file has no values."""
    document = _load(text, location)
    return hashlib.sha256(repr(document).encode()).hexdigest()[:16] if document else ""


def read_not_billed(text: str) -> CustomPrices:
    """Read only `[not_billed]` from a valid file, which does not need the price list."""
    entries = _entries(_load(text, FILE), "not_billed")
    return CustomPrices(not_billed=[name for name, _, value in entries if value])


def read(text: str, location: str = FILE) -> CustomPrices:
    document = _load(text, location)
    try:
        _require_known((), document, _SECTIONS)
        models = {name: _periods(keys, value) for name, keys, value in _entries(document, "models")}
        aliases = {
            name: _alias_target(keys, value, models)
            for name, keys, value in _entries(document, "aliases")
        }
        discounts = {
            _discount_key(name, keys): _fraction(keys, value)
            for name, keys, value in _entries(document, "discounts")
        }
        tools = {name: _dollars(keys, value) for name, keys, value in _entries(document, "tools")}
        hosts = {name: _seller(keys, value) for name, keys, value in _entries(document, "hosts")}
        not_billed = [
            name for name, keys, value in _entries(document, "not_billed") if _flag(keys, value)
        ]
    except _EntryError as error:
        raise PricesError(f"{location}, line {_line_of(text, error.keys)}: {error}") from None
    return CustomPrices(aliases, models, discounts, tools, hosts, not_billed)


def _load(text: str, location: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        cause, _, place = str(error).partition(" (at ")
        found = re.match(r"line (\d+)", place)
        line = found[1] if found else text.rstrip().count("\n") + 1
        raise PricesError(
            f"{location}, line {line}: not valid TOML ({cause}); text needs quotes, "
            "and so does a name with . : / or *"
        ) from None


def _entries(document: dict[str, Any], section: str) -> Iterator[tuple[str, _Keys, Any]]:
    table = document.get(section, {})
    if not isinstance(table, dict):
        raise _EntryError((section,), f"{section} must be a table; write [{section}]")
    seen = set()
    for key, value in table.items():
        keys, name = (section, key), key.lower().strip()
        if not name or name in seen:
            raise _EntryError(
                keys, f"{key!r} is empty, or appears twice if case is ignored; remove it"
            )
        seen.add(name)
        if isinstance(value, dict):
            _reject_dotted_name(keys, value, is_rates=section == "models")
        yield name, keys, value


def _reject_dotted_name(keys: _Keys, table: dict[str, Any], is_rates: bool) -> None:
    """TOML reads an unquoted gpt-4.1 as a table `gpt-4` with a key `1`."""
    for key, value in table.items():
        if key not in (*_RATES, *_DATES) and (not is_rates or isinstance(value, dict)):
            name = f"{keys[-1]}.{key}"
            raise _EntryError(
                (*keys, key), f"{keys[-1]!r} holds a table; if the name is {name}, {_QUOTING_HINT}"
            )


def _require_known(keys: _Keys, table: Iterable[str], known: tuple[str, ...]) -> None:
    for key in table:
        if key not in known:
            fix = did_you_mean(key, known) or f"the keys here are {', '.join(known)}"
            raise _EntryError((*keys, key), f"unknown key {key!r}; {fix}")


def _periods(keys: _Keys, value: Any) -> list[DatedRates]:
    """A model has one table of rates, or a list of them with different dates."""
    tables = value if isinstance(value, list) else [value]
    if not tables or not all(isinstance(table, dict) for table in tables):
        raise _EntryError(
            keys, f"{keys[-1]!r} must be a table of rates; write {{ input = 1, output = 2 }}"
        )
    periods = {}
    for table in tables:
        _require_known(keys, table, (*_RATES, *_DATES))
        start = _day((*keys, "from"), table.get("from", date.min))
        end = _day((*keys, "until"), table.get("until", date.max))
        if start in periods or end <= start:
            problem = "two sets of rates from the same day" if start in periods else "no days"
            raise _EntryError(keys, f"{keys[-1]!r} has {problem}; check `from` and `until`")
        periods[start] = DatedRates(start, end, _rates(keys, table))
    return [periods[start] for start in sorted(periods)]


def _day(keys: _Keys, value: Any) -> date:
    try:
        return date.fromisoformat(str(value))
    except ValueError:
        raise _EntryError(keys, f"{keys[-1]!r} must be a day; write it as 2026-03-01") from None


def _rates(keys: _Keys, table: dict[str, Any]) -> dict[str, float]:
    rates = {name: _dollars((*keys, name), table[name]) for name in table if name in _RATES}
    missing = [name for name in ("input", "output") if name not in rates]
    if missing and set(rates) != {"per_call"}:
        raise _EntryError(
            keys,
            f"{keys[-1]!r} has no {missing[0]} rate; give it in dollars per million tokens, "
            "or 0 if it is free",
        )
    return rates


def _dollars(keys: _Keys, value: Any) -> float:
    if type(value) not in (int, float):
        raise _EntryError(
            keys, f"{keys[-1]!r} must be a number of dollars; write it without quotes, as in 0.25"
        )
    if not 0 <= value <= _MAX_RATE:
        problem = "negative" if value < 0 else "not a possible price"
        raise _EntryError(keys, f"{keys[-1]!r} is {problem}; give dollars, 0 or more")
    return float(value)


def _alias_target(keys: _Keys, value: Any, models: dict[str, list[DatedRates]]) -> str:
    if not isinstance(value, str):
        raise _EntryError(keys, f"the alias {keys[-1]!r} must be a model's name, in quotes")
    name = value.lower().strip()
    if key_for(models, name) or _is_listed(name):
        return name
    listed = (each.id if "/" in name else each.model.id for each in price_list.listings())
    usable = (near for near in get_close_matches(name, [*models, *listed], 10, 0.8))
    near = [near for near in usable if near in models or _is_listed(near.lower())]
    fix = did_you_mean(name, near) or "name a listed model, or give its rates under [models]"
    raise _EntryError(keys, f"the alias points to {value!r}, which has no price; {fix}")


def _is_listed(name: str) -> bool:
    listing = price_list.find_named(name)
    return listing is not None and listed_rates(listing, {}, datetime.now(UTC)) is not None


def _discount_key(name: str, keys: _Keys) -> str:
    """The key in the form that pricing looks up. A key that could never apply is an error."""
    listings = list(price_list.listings())
    if any(
        matches_pattern(name, each.id.lower()) or matches_pattern(name, each.model.id.lower())
        for each in listings
    ):
        return name
    if listing := price_list.find_named(name):
        return listing.id.lower()
    route, _, model_pattern = name.partition("/")
    # A cloud also sells models that are listed only under their makers.
    if (
        (cloud := price_list.seller_id(route))
        and "*" in model_pattern
        and any(matches_pattern(model_pattern, each.model.id.lower()) for each in listings)
    ):
        return f"{cloud}/{model_pattern}"
    sellers = {each.seller.id for each in listings}
    # The list matches providers by substring, so a mistyped model name could match its maker.
    is_label = name in sellers or re.fullmatch(r"[a-z_.]+", name)
    if is_label and (seller := price_list.seller_id(name)):
        return seller
    fix = did_you_mean(name, sellers) or "see `priced_as` in the view `calls`"
    raise _EntryError(keys, f"{keys[-1]!r} is not a provider or model in the price list; {fix}")


def _seller(keys: _Keys, value: Any) -> str:
    name = str(value).lower().strip()
    sellers = {price_list.SELF_HOSTED, *(each.seller.id for each in price_list.listings())}
    if name not in (*sellers, MAKER):
        fix = did_you_mean(name, sellers) or f'name one, "{MAKER}" or "{price_list.SELF_HOSTED}"'
        raise _EntryError(keys, f"{value!r} is not a provider in the price list; {fix}")
    return name


def _flag(keys: _Keys, value: Any) -> bool:
    if not isinstance(value, bool):
        raise _EntryError(keys, f"{keys[-1]!r} must be true or false, without quotes")
    return value


def _fraction(keys: _Keys, value: Any) -> float:
    # A plain 0.8 could mean either the share paid or the share saved.
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?%", value.strip()) if isinstance(value, str) else None
    if match is None or float(match[1]) > 100:
        raise _EntryError(
            keys, 'a discount is the percentage taken off, up to "100%"; write it as "20%"'
        )
    return float(match[1]) / 100


def _line_of(text: str, keys: _Keys) -> int:
    """tomllib keeps no positions, so find the shortest prefix of the text that has the key."""
    lines = text.split("\n")

    def has_key(count: int) -> bool:
        for end in range(count, len(lines) + 1):  # A value may go on for several lines.
            try:
                node: Any = tomllib.loads("\n".join(lines[:end]) + "\n")
            except tomllib.TOMLDecodeError:
                continue
            for key in keys:
                tables = node if isinstance(node, list) else [node]
                node = next((each[key] for each in tables if key in each), None)
                if node is None:
                    return False
            break
        return True

    return bisect_left(range(len(lines)), True, key=has_key)

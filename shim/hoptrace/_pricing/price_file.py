"""Parses prices.toml. Each error names its line and its fix."""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime
from difflib import get_close_matches
from typing import Any

from hoptrace._errors import did_you_mean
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
from hoptrace._pricing.toml_file import (
    QUOTING_HINT,
    EntryError,
    Keys,
    digest,
    load,
    reading,
    require_known,
)

_SECTIONS = ("aliases", "models", "discounts", "tools", "hosts", "not_billed")
_RATES = (
    *("input", "output", "cache_read", "cache_write", "cache_write_1h", "reasoning", "per_call"),
    *CUSTOM_UNITS,
)
_DATES = ("from", "until")
_MAX_RATE = 1e9


def version(text: str, location: str = FILE) -> str:
    """A hash of the file's values, which ignores comments. Empty if the file has no values."""
    return digest(load(text, location))


def read_not_billed(text: str) -> CustomPrices:
    """Read only `[not_billed]` from a valid file, which does not need the price list."""
    entries = _entries(load(text, FILE), "not_billed")
    return CustomPrices(not_billed=[name for name, _, value in entries if value])


def read(text: str, location: str = FILE) -> CustomPrices:
    with reading(text, location) as document:
        require_known((), document, _SECTIONS)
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
    return CustomPrices(aliases, models, discounts, tools, hosts, not_billed)


def _entries(document: dict[str, Any], section: str) -> Iterator[tuple[str, Keys, Any]]:
    table = document.get(section, {})
    if not isinstance(table, dict):
        raise EntryError((section,), f"{section} must be a table; write [{section}]")
    seen = set()
    for key, value in table.items():
        keys, name = (section, key), key.lower().strip()
        if not name or name in seen:
            raise EntryError(
                keys, f"{key!r} is empty, or appears twice if case is ignored; remove it"
            )
        seen.add(name)
        if isinstance(value, dict):
            _reject_dotted_name(keys, value, is_rates=section == "models")
        yield name, keys, value


def _reject_dotted_name(keys: Keys, table: dict[str, Any], is_rates: bool) -> None:
    """TOML reads an unquoted gpt-4.1 as a table `gpt-4` with a key `1`."""
    for key, value in table.items():
        if key not in (*_RATES, *_DATES) and (not is_rates or isinstance(value, dict)):
            name = f"{keys[-1]}.{key}"
            raise EntryError(
                (*keys, key), f"{keys[-1]!r} holds a table; if the name is {name}, {QUOTING_HINT}"
            )


def _periods(keys: Keys, value: Any) -> list[DatedRates]:
    """A model has one table of rates, or a list of them with different dates."""
    tables = value if isinstance(value, list) else [value]
    if not tables or not all(isinstance(table, dict) for table in tables):
        raise EntryError(
            keys, f"{keys[-1]!r} must be a table of rates; write {{ input = 1, output = 2 }}"
        )
    periods = {}
    for table in tables:
        require_known(keys, table, (*_RATES, *_DATES))
        start = _day((*keys, "from"), table.get("from", date.min))
        end = _day((*keys, "until"), table.get("until", date.max))
        if start in periods or end <= start:
            problem = "two sets of rates from the same day" if start in periods else "no days"
            raise EntryError(keys, f"{keys[-1]!r} has {problem}; check `from` and `until`")
        periods[start] = DatedRates(start, end, _rates(keys, table))
    return [periods[start] for start in sorted(periods)]


def _day(keys: Keys, value: Any) -> date:
    try:
        return date.fromisoformat(str(value))
    except ValueError:
        raise EntryError(keys, f"{keys[-1]!r} must be a day; write it as 2026-03-01") from None


def _rates(keys: Keys, table: dict[str, Any]) -> dict[str, float]:
    rates = {name: _dollars((*keys, name), table[name]) for name in table if name in _RATES}
    missing = [name for name in ("input", "output") if name not in rates]
    if missing and set(rates) != {"per_call"}:
        raise EntryError(
            keys,
            f"{keys[-1]!r} has no {missing[0]} rate; give it in dollars per million tokens, "
            "or 0 if it is free",
        )
    return rates


def _dollars(keys: Keys, value: Any) -> float:
    if type(value) not in (int, float):
        raise EntryError(
            keys, f"{keys[-1]!r} must be a number of dollars; write it without quotes, as in 0.25"
        )
    if not 0 <= value <= _MAX_RATE:
        problem = "negative" if value < 0 else "not a possible price"
        raise EntryError(keys, f"{keys[-1]!r} is {problem}; give dollars, 0 or more")
    return float(value)


def _alias_target(keys: Keys, value: Any, models: dict[str, list[DatedRates]]) -> str:
    if not isinstance(value, str):
        raise EntryError(keys, f"the alias {keys[-1]!r} must be a model's name, in quotes")
    name = value.lower().strip()
    if key_for(models, name) or _is_listed(name):
        return name
    listed = (each.id if "/" in name else each.model.id for each in price_list.listings())
    usable = (near for near in get_close_matches(name, [*models, *listed], 10, 0.8))
    near = [near for near in usable if near in models or _is_listed(near.lower())]
    fix = did_you_mean(name, near) or "name a listed model, or give its rates under [models]"
    raise EntryError(keys, f"the alias points to {value!r}, which has no price; {fix}")


def _is_listed(name: str) -> bool:
    listing = price_list.find_named(name)
    return listing is not None and listed_rates(listing, {}, datetime.now(UTC)) is not None


def _discount_key(name: str, keys: Keys) -> str:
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
    raise EntryError(keys, f"{keys[-1]!r} is not a provider or model in the price list; {fix}")


def _seller(keys: Keys, value: Any) -> str:
    name = str(value).lower().strip()
    sellers = {price_list.SELF_HOSTED, *(each.seller.id for each in price_list.listings())}
    if name not in (*sellers, MAKER):
        fix = did_you_mean(name, sellers) or f'name one, "{MAKER}" or "{price_list.SELF_HOSTED}"'
        raise EntryError(keys, f"{value!r} is not a provider in the price list; {fix}")
    return name


def _flag(keys: Keys, value: Any) -> bool:
    if not isinstance(value, bool):
        raise EntryError(keys, f"{keys[-1]!r} must be true or false, without quotes")
    return value


def _fraction(keys: Keys, value: Any) -> float:
    # A plain 0.8 could mean either the share paid or the share saved.
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?%", value.strip()) if isinstance(value, str) else None
    if match is None or float(match[1]) > 100:
        raise EntryError(
            keys, 'a discount is the percentage taken off, up to "100%"; write it as "20%"'
        )
    return float(match[1]) / 100

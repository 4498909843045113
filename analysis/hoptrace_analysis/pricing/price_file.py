"""Reads the text of a prices.toml, and names the line of any mistake in it."""

import hashlib
import re
import tomllib
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from difflib import get_close_matches
from typing import Any

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.pricing import price_list
from hoptrace_analysis.pricing.custom_prices import FILE, CustomPrices, key_for, matches_pattern
from hoptrace_analysis.pricing.rates import listed_rates

_SECTIONS = ("aliases", "models", "discounts", "tools")
_RATES = ("input", "output", "cache_read", "cache_write", "cache_write_1h", "reasoning", "per_call")
_MAX_RATE = 1e9
_QUOTE = "a name with anything but letters, digits, - and _ needs quotes"
_Keys = tuple[str, ...]


class PricesError(HoptraceError):
    """The user's prices cannot be used, so no cost can be trusted until they are mended."""


class _MistakeError(Exception):
    def __init__(self, keys: _Keys, problem: str) -> None:
        super().__init__(problem)
        self.keys = keys


def version(text: str, location: str = FILE) -> str:
    """Changes with what the text says, not with its comments. Empty if it says nothing."""
    document = _load(text, location)
    return hashlib.sha256(repr(document).encode()).hexdigest()[:16] if document else ""


def read(text: str, location: str = FILE) -> CustomPrices:
    document = _load(text, location)
    try:
        _require_known((), document, _SECTIONS)
        models = {name: _rates(keys, value) for name, keys, value in _entries(document, "models")}
        aliases = {
            name: _target(keys, value, models)
            for name, keys, value in _entries(document, "aliases")
        }
        discounts = {
            _discounted(name, keys): _fraction(keys, value)
            for name, keys, value in _entries(document, "discounts")
        }
        tools = {name: _dollars(keys, value) for name, keys, value in _entries(document, "tools")}
    except _MistakeError as mistake:
        raise PricesError(f"{location}, line {_line(text, mistake.keys)}: {mistake}") from None
    return CustomPrices(aliases, models, discounts, tools)


def _load(text: str, location: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        cause, _, place = str(error).partition(" (at ")
        found = re.match(r"line (\d+)", place)
        line = found[1] if found else text.rstrip().count("\n") + 1
        raise PricesError(
            f"{location}, line {line}: not valid TOML ({cause}); mend it: text needs quotes, "
            "and so does a name with . : / or *"
        ) from None


def _entries(document: dict[str, Any], section: str) -> Iterator[tuple[str, _Keys, Any]]:
    table = document.get(section, {})
    if not isinstance(table, dict):
        raise _MistakeError((section,), f"{section} must be a table; write [{section}]")
    seen = set()
    for key, value in table.items():
        keys, name = (section, key), key.lower().strip()
        if not name or name in seen:
            raise _MistakeError(keys, f"{key!r} is empty or given twice, case aside; remove it")
        seen.add(name)
        if isinstance(value, dict):
            _refuse_dotted(keys, value, is_rates=section == "models")
        yield name, keys, value


def _refuse_dotted(keys: _Keys, table: dict[str, Any], is_rates: bool) -> None:
    """TOML takes a bare gpt-4.1 for a table `gpt-4` with a key `1`."""
    for key, value in table.items():
        if key not in _RATES and (not is_rates or isinstance(value, dict)):
            name = f"{keys[-1]}.{key}"
            raise _MistakeError(
                (*keys, key), f"{keys[-1]!r} holds a table; if the name is {name}, {_QUOTE}"
            )


def _require_known(keys: _Keys, table: Iterable[str], known: tuple[str, ...]) -> None:
    for key in table:
        if key not in known:
            remedy = _suggestion(key, known) or f"the keys here are {', '.join(known)}"
            raise _MistakeError((*keys, key), f"unknown key {key!r}; {remedy}")


def _suggestion(name: str, known: Iterable[str]) -> str | None:
    return next(
        (f"did you mean {near!r}?" for near in get_close_matches(name, list(known), 1, 0.7)), None
    )


def _rates(keys: _Keys, table: Any) -> dict[str, float]:
    if not isinstance(table, dict):
        raise _MistakeError(
            keys, f"{keys[-1]!r} must be a table of rates; write {{ input = 1, output = 2 }}"
        )
    _require_known(keys, table, _RATES)
    rates = {name: _dollars((*keys, name), value) for name, value in table.items()}
    missing = [name for name in ("input", "output") if name not in rates]
    if missing and set(rates) != {"per_call"}:
        raise _MistakeError(
            keys,
            f"{keys[-1]!r} has no {missing[0]} rate; give it in dollars per million tokens, "
            "or 0 if it is free",
        )
    return rates


def _dollars(keys: _Keys, value: Any) -> float:
    if type(value) not in (int, float):
        raise _MistakeError(
            keys, f"{keys[-1]!r} must be a number of dollars; write it bare, as in 0.25"
        )
    if not 0 <= value <= _MAX_RATE:
        fault = "negative" if value < 0 else "not a possible price"
        raise _MistakeError(keys, f"{keys[-1]!r} is {fault}; give dollars, 0 or more")
    return float(value)


def _target(keys: _Keys, value: Any, models: dict[str, dict[str, float]]) -> str:
    if not isinstance(value, str):
        raise _MistakeError(keys, f"the alias {keys[-1]!r} must be a model's name, in quotes")
    name = value.lower().strip()
    if key_for(models, name) or _is_listed(name):
        return name
    listed = (each.id if "/" in name else each.model.id for each in price_list.listings())
    usable = (near for near in get_close_matches(name, [*models, *listed], 10, 0.8))
    near = [near for near in usable if near in models or _is_listed(near.lower())]
    remedy = _suggestion(name, near) or "name a listed model, or give its rates under [models]"
    raise _MistakeError(keys, f"the alias leads to {value!r}, which has no price; {remedy}")


def _is_listed(name: str) -> bool:
    listing = price_list.find_named(name)
    return listing is not None and listed_rates(listing, None, datetime.now(UTC)) is not None


def _discounted(name: str, keys: _Keys) -> str:
    """The key as pricing looks it up. One that could never apply is a mistake."""
    listings = list(price_list.listings())
    if any(
        matches_pattern(name, each.id.lower()) or matches_pattern(name, each.model.id.lower())
        for each in listings
    ):
        return name
    if listing := price_list.find_named(name):
        return listing.id.lower()
    route, _, bare = name.partition("/")
    # A cloud also sells models that are listed only under their makers.
    if (
        (cloud := price_list.seller_id(route))
        and "*" in bare
        and any(matches_pattern(bare, each.model.id.lower()) for each in listings)
    ):
        return f"{cloud}/{bare}"
    sellers = {each.seller.id for each in listings}
    # The list matches providers by substring, which would take a mistyped model for its maker.
    is_label = name in sellers or re.fullmatch(r"[a-z_.]+", name)
    if is_label and (seller := price_list.seller_id(name)):
        return seller
    remedy = _suggestion(name, sellers) or "see `priced_as` in the view `calls`"
    raise _MistakeError(keys, f"{keys[-1]!r} is no provider or model in the price list; {remedy}")


def _fraction(keys: _Keys, value: Any) -> float:
    # A bare 0.8 could mean either what is paid or what is saved.
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?%", value.strip()) if isinstance(value, str) else None
    if match is None or float(match[1]) > 100:
        raise _MistakeError(
            keys, 'a discount is the part taken off, up to "100%"; write it as "20%"'
        )
    return float(match[1]) / 100


def _line(text: str, keys: _Keys) -> int:
    """tomllib keeps no positions, so this finds the shortest start of the text that has the key."""
    lines = text.split("\n")

    def has_key(count: int) -> bool:
        for end in range(count, len(lines) + 1):  # A value may go on for several lines.
            try:
                node = tomllib.loads("\n".join(lines[:end]) + "\n")
            except tomllib.TOMLDecodeError:
                continue
            for key in keys:
                if key not in node:
                    return False
                node = node[key]
            break
        return True

    return bisect_left(range(len(lines)), True, key=has_key)

"""Estimates cost from the list prices in genai-prices.

Importing it takes longer than a whole report, so the few tariffs in use are cached until it is upgraded.
"""

import os
from contextlib import suppress
from datetime import UTC, date, datetime, time
from functools import cache
from importlib.util import find_spec
from typing import Any

import msgspec

from pisub import files
from pisub.places import cache_dir

CONTEXT_STEP = 8_000
"""Prices change with the size of the context only at multiples of this."""
_EPOCH = date(1970, 1, 1)


class _Rates(msgspec.Struct, frozen=True, array_like=True):
    """Dollars for a million tokens, from a day on and for contexts above a size."""

    day: int
    above: int
    input: float
    cache_read: float
    cache_write: float
    output: float


class _Cache(msgspec.Struct):
    stamp: str
    models: dict[str, list[_Rates]]


def estimate(model: str, day: int, context: int, tokens: tuple[int, int, int, int]) -> float | None:
    """The cost of input, cache reads, cache writes and output on that day since the epoch, if the model is listed."""
    for rates in _tariff(model):
        if rates.day <= day and rates.above < context:
            prices = (rates.input, rates.cache_read, rates.cache_write, rates.output)
            return sum(count * price for count, price in zip(tokens, prices, strict=True)) / 1e6
    return None


@cache
def _tariff(model: str) -> list[_Rates]:
    """The latest and the highest first."""
    spec, path = find_spec("genai_prices"), cache_dir() / "prices.json"
    status = os.stat(spec.origin if spec and spec.origin else __file__)
    known = _Cache(f"{status.st_ino}:{status.st_ctime_ns}", {})
    with suppress(OSError, ValueError):
        if (stored := msgspec.json.decode(path.read_bytes(), type=_Cache)).stamp == known.stamp:
            known = stored
    if model not in known.models:
        known.models[model] = sorted(_look_up(model), key=lambda rates: (rates.day, rates.above), reverse=True)
        with suppress(OSError):
            files.replace(path, msgspec.json.encode(known), durable=False)
    return known.models[model]


def _look_up(name: str) -> list[_Rates]:
    from genai_prices.data_snapshot import get_snapshot

    provider, _, bare = name.rpartition("/")
    for provider_id, reference in ((None, name), (provider or None, bare), (None, bare)):
        with suppress(LookupError):
            _, model = get_snapshot().find_provider_model(reference.lower(), None, provider_id, None)
            conditions = [each.constraint for each in model.prices] if isinstance(model.prices, list) else []
            days = {_EPOCH} | {day for each in conditions if (day := getattr(each, "start_date", None))}
            noons = (datetime.combine(day, time(12), UTC) for day in days)  # not a discount for the night
            return [rates for noon in noons for rates in _rates((noon.date() - _EPOCH).days, model.get_prices(noon))]
    return []


def _rates(day: int, price: Any) -> list[_Rates]:
    if price.input_mtok is None or price.output_mtok is None:
        return []
    cached = [price.input_mtok if each is None else each for each in (price.cache_read_mtok, price.cache_write_mtok)]
    figures = [price.input_mtok, *cached, price.output_mtok]
    starts = {-1} | {tier.start for figure in figures for tier in getattr(figure, "tiers", ())}
    return [_Rates(day, start, *(_above(figure, start) for figure in figures)) for start in starts]


def _above(figure: Any, start: int) -> float:
    reached = [tier.price for tier in getattr(figure, "tiers", ()) if tier.start <= start]
    return float(reached[-1] if reached else getattr(figure, "base", figure))

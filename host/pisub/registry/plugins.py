"""Loads plugins and calls their hooks, so that one at fault is named and set aside while the rest go on."""

import importlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

import pluggy

from pisub.agents import RunEvent, hooks
from pisub.registry.entry_points import entry_points

_problems: dict[str, str] = {}


def problems() -> Mapping[str, str]:
    """What went wrong in each plugin that has been set aside so far."""
    _manager()
    return _problems


@contextmanager
def blaming(plugin: str, doing: str) -> Iterator[None]:
    """Records an exception from the block as that plugin's problem, and carries on."""
    try:
        yield
    except (Exception, SystemExit) as error:
        _problems.setdefault(plugin, f"{doing}: {type(error).__name__}: {error}")


def collect(hook: str, **arguments: object) -> list[Any]:
    """All that the plugins return from a hook, in the order of their names. A mapping gives its items."""
    results: list[Any] = []
    for implementation in getattr(_manager().hook, hook).get_hookimpls():
        with blaming(implementation.plugin_name, f"failed in {hook}"):
            result = implementation.function(*(arguments[name] for name in implementation.argnames)) or ()
            results += list(result.items() if isinstance(result, Mapping) else result)
    return results


def notify(event: RunEvent) -> None:
    collect("pisub_run_event", event=event)


@cache
def _manager() -> pluggy.PluginManager:
    manager = pluggy.PluginManager("pisub")
    manager.add_hookspecs(hooks)
    for name, target in entry_points().items():
        module, _, attribute = target.partition(":")
        with blaming(name, "failed to load"):
            plugin = importlib.import_module(module)
            try:
                manager.register(getattr(plugin, attribute) if attribute else plugin, name)
                manager.check_pending()
            except pluggy.PluginValidationError:
                manager.unregister(name=name)
                raise
    return manager

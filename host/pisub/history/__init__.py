"""Search, sessions and usage over every agent's journals, through an index that is only a cache.

Each query takes `refresh`. `"wait"` catches up first. `"background"` is for resident processes: it starts to catch
up, answers at once and says in `freshness` if the answer may lack something. `"no"` writes nothing.
All of it may be called from several threads.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pisub.history.freshness import Freshness, Refresh, Status, refresh, refresh_in_background, status
    from pisub.history.listing import SessionInfo, Sessions, sessions
    from pisub.history.pages import Page, Record, ToolCall, conversation, is_ref, record
    from pisub.history.scope import Scope
    from pisub.history.searching import Cancelled, Hit, Hits, Order, search
    from pisub.history.spending import Grouping, Report, Row, Spend, usage
    from pisub.history.survey import Problem, Progress

# A command imports only the part that it uses.
_MODULES = {
    "freshness": ("Freshness", "Refresh", "Status", "refresh", "refresh_in_background", "status"),
    "listing": ("SessionInfo", "Sessions", "sessions"),
    "pages": ("Page", "Record", "ToolCall", "conversation", "is_ref", "record"),
    "scope": ("Scope",),
    "searching": ("Cancelled", "Hit", "Hits", "Order", "search"),
    "spending": ("Grouping", "Report", "Row", "Spend", "usage"),
    "survey": ("Problem", "Progress"),
}

__all__ = [
    "Cancelled", "Freshness", "Grouping", "Hit", "Hits", "Order", "Page", "Problem", "Progress", "Record", "Refresh",
    "Report", "Row", "Scope", "SessionInfo", "Sessions", "Spend", "Status", "ToolCall", "conversation", "is_ref",
    "record", "refresh", "refresh_in_background", "search", "sessions", "status", "usage",
]  # fmt: skip

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(name)

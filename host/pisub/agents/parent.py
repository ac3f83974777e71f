"""How a plugin makes its CLI a parent."""

from collections.abc import Mapping
from typing import Any, Protocol

from pisub.agents.agent import Env

JOURNAL_LAG_SECONDS = 10
"""How long a CLI may take to write a tool call to its journal."""


class Parent(Protocol):
    """Installs pisub into a CLI, and tells which of its sessions is calling. Subclass it for the defaults."""

    tells_servers: bool = False
    """MCP servers get the variables that `Agent.calling_session` reads."""

    def session_of_call(self, meta: Mapping[str, Any], env: Env) -> str | None:
        """The id of the session that made the MCP call with this `_meta`, or `None` if that is not the CLI's."""
        return None

"""How a plugin offers the profile files that users wrote for its CLI."""

from typing import Protocol


class ProfileFormat(Protocol):
    """Finds and translates a CLI's own agent files."""

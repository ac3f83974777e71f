"""How a plugin makes its CLI a parent."""

from typing import Protocol


class Parent(Protocol):
    """Installs pisub into a CLI, and tells which of its sessions is calling."""

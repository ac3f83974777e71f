"""How a plugin lets its CLI be hosted in a terminal."""

from typing import Protocol


class Terminal(Protocol):
    """Runs a CLI interactively."""

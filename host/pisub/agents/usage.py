"""Token counts and cost, where an unknown figure is never taken for zero."""

from collections.abc import Iterable
from typing import Self

from msgspec import Struct


class Usage(Struct, frozen=True, gc=False):
    """`input` leaves out cached tokens, and `output` includes reasoning. `None` means not known."""

    input: int | None = None
    cache_read: int | None = None
    cache_write: int | None = None
    output: int | None = None
    cost_usd: float | None = None
    complete: bool = True
    """False if a figure is unknown or covers only part of the work. Plugins clear it only for the second reason."""

    @property
    def tokens(self) -> int:
        return (self.input or 0) + (self.cache_read or 0) + (self.cache_write or 0) + (self.output or 0)

    @classmethod
    def total(cls, parts: Iterable["Usage"]) -> Self:
        """The sum of what is known. It is complete only if every figure of every part is."""
        parts = list(parts)
        columns = [[getattr(part, name) for part in parts] for name in cls.__struct_fields__[:-1]]
        known = [[figure for figure in column if figure is not None] for column in columns]
        *tokens, cost = (sum(figures) if figures else None for figures in known)
        complete = bool(parts) and known == columns and all(part.complete for part in parts)
        return cls(tokens[0], tokens[1], tokens[2], tokens[3], cost and round(cost, 8), complete)

"""Styled lines as plain values. Nothing here parses markup, and `strip` is the one way from text to the terminal."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from rich.style import Style
from textual.content import Content
from textual.strip import Strip

from pisub.text import inert

Span = tuple[str, str]
"""Text, and the names of its styles."""
Line = Sequence[Span]

COLOURS = {
    "text": "#d5dae3",
    "dim": "#8790a1",
    "faint": "#4b5363",
    "red": "#f2777f",
    "green": "#93cf7f",
    "yellow": "#ecc270",
    "blue": "#77aef5",
    "magenta": "#c79bf0",
    "cyan": "#67cbd6",
}


class Item(NamedTuple):
    """Lines that are selected together. One without a key cannot be selected."""

    lines: Sequence[Line]
    key: str | None = None


GAP = Item([()])


def strip(line: Line, base: Style) -> Strip:
    return Strip([Segment(_flat(text), base + _style(names)) for text, names in line if text])


def cells(line: Line) -> int:
    return cell_len(_flat("".join([text for text, _ in line])))


def fit(line: Line, width: int) -> list[Span]:
    """Exactly `width` cells: padded, or cut with an ellipsis."""
    if (used := cells(line)) <= width:
        return [*line, (" " * (width - used), "")]
    kept: list[Span] = []
    for text, names in line:
        if (size := cell_len(text := _flat(text))) >= width:
            return [*kept, (set_cell_size(text, width - 1) + "…", names)] if width > 0 else kept
        kept.append((text, names))
        width -= size
    return kept


def spread(left: Line, right: Line, width: int) -> list[Span]:
    """One part at each end. The left one gives way."""
    return [*fit(left, width - taken - 1), (" ", ""), *right] if (taken := cells(right)) else fit(left, width)


def dotted(*parts: Span) -> list[Span]:
    return [span for part in parts if part[0] for span in ((" · ", "faint"), part)][1:]


def wrap(text: str, width: int, names: str = "", margin: Line = ()) -> Iterator[Line]:
    room = max(width - cells(margin), 4)
    for line in inert(text).expandtabs(4).split("\n"):
        if cell_len(line) <= room:
            yield (*margin, (line, names))
        else:
            yield from ((*margin, (piece.plain.rstrip(), names)) for piece in Content(line).wrap(room))


def clock(seconds: float | None) -> str:
    """The time for today, else the day. Unlike an age, it does not have to be redrawn."""
    with suppress(OverflowError, ValueError, OSError):
        if seconds:
            then, now = time.localtime(seconds), time.localtime()
            form = "%H:%M" if then[:3] == now[:3] else "%b %d" if then[0] == now[0] else "%Y-%m-%d"
            return time.strftime(form, then)
    return ""


def _flat(text: str) -> str:
    return text if text.isprintable() else inert(text).translate({9: 32, 10: 32, 0x2028: 32, 0x2029: 32})


@cache
def _style(names: str) -> Style:
    return Style.parse(" ".join(COLOURS.get(name, name) for name in names.split()))

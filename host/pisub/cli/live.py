"""The lines on standard error that show what children are doing."""

import os
import sys
from collections.abc import Sequence
from typing import Self

from pisub.cli.output import columns, paint, say
from pisub.runs.summary import progress_line, status_line, style_of
from pisub.store import Run
from pisub.text import one_line

_MOST_LINES = 12


class LiveLines:
    def __init__(self) -> None:
        self._redraws = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._drawn: list[str] = []
        self._ended: set[str] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._draw([])

    def show(self, runs: Sequence[Run]) -> None:
        steps = [child for run in runs for child in run.children]
        ended = {f"{child.id} {child.ended}": child for child in steps if not child.live}
        if fresh := [child for key, child in ended.items() if self._ended is not None and key not in self._ended]:
            self._draw([])
            for child in fresh:
                say(status_line(child), style_of(child))
        self._ended = set(ended)
        if self._redraws:
            working = [each for run in runs for each in run.walk() if each.live and (each.kind == "child" or each.tool)]
            self._draw([one_line(progress_line(run), columns(sys.stderr) - 2) for run in working[:_MOST_LINES]])

    def _draw(self, lines: list[str]) -> None:
        if lines != self._drawn:
            back = f"\r\x1b[{len(self._drawn)}A\x1b[J" if self._drawn else ""
            sys.stderr.write(back + "".join(paint(line, "cyan", sys.stderr) + "\n" for line in lines))
            sys.stderr.flush()
            self._drawn = lines

"""A single line that is redrawn only when it changes."""

from collections.abc import Mapping

from textual.events import Click
from textual.strip import Strip
from textual.widget import Widget

from pisub.ui.lines import Line, Span, cells, spread, strip


class Bar(Widget):
    ALLOW_SELECT = False
    left: Line = ()
    right: Line = ()
    _clicks: Mapping[str, str] = {}

    def show(self, left: Line, right: Line = (), clicks: Mapping[str, str] = {}) -> None:
        """`clicks` has the action for the text of a span on the left."""
        self._clicks = clicks
        if (left, right) != (self.left, self.right):
            self.left, self.right = left, right
            self.refresh()

    def render_line(self, y: int) -> Strip:
        width = self.size.width
        right = self.right if cells(self.right) + min(cells(self.left), width * 2 // 3) < width else ()
        return strip(spread(self.left, right, width), self.rich_style)

    async def on_click(self, event: Click) -> None:
        place = event.x - self.gutter.left
        for span in self.left:
            if (place := place - cells([span])) < 0:
                if action := self._clicks.get(span[0]):
                    await self.app.run_action(action)
                return


def hint_line(hints: Mapping[str, str], width: int = 1_000) -> Line:
    """Keys and their meanings: as many whole ones as fit."""
    line: list[Span] = []
    for key, meaning in hints.items():
        if cells(longer := [*line, (key, "bold yellow"), (f" {meaning}  ", "dim")]) <= width:
            line = longer
    return line

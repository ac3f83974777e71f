"""What a pane shows: something to read, and how to lay it out."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from pisub.ui.lines import Item

if TYPE_CHECKING:
    from pisub.ui.pane import Pane

Condition = Literal["ready", "loading", "catching_up", "degraded", "empty", "unavailable"]


class Status(NamedTuple):
    condition: Condition = "ready"
    text: str = ""


class Feed:
    """Its methods run on the UI thread. Whatever touches a file goes through `pane.fetch`."""

    pane: "Pane"
    endless = False
    """Scrolling past an end brings more."""

    @property
    def following(self) -> bool:
        """Whether the view stays at the end as that grows."""
        return False

    def load(self) -> None:
        """Reads what there is to show. It is called on opening, and by F5."""

    def tick(self) -> None:
        """A chance to look for changes, while the pane is in view and is not reading."""

    def items(self, width: int) -> Sequence[Item]:
        return ()

    def status(self) -> Status:
        return Status()

    def selected(self, key: str | None) -> None:
        """The cursor has moved."""

    def chosen(self, key: str) -> None:
        """Enter was pressed."""

    def beyond(self, direction: int) -> None:
        """The person tried to move past an end."""

    def jump(self, direction: int) -> bool:
        """Goes to the very beginning or end, if that is not among the items."""
        return False


def index_status(freshness: str, otherwise: Status) -> Status:
    """While the index is behind or has gaps, that matters more than a count, and "no matches" may be untrue."""
    if freshness == "catching_up":
        return Status("catching_up", "More may follow.")
    if freshness == "degraded":
        return Status("degraded", f"{otherwise.text.rstrip('.')}. Some records cannot be read: see `pisub index`.")
    return otherwise

"""A child says that it is done, or asks to land. Saying so changes nothing until the host has seen it end."""

from typing import Literal

from pisub.errors import PisubError
from pisub.runs.plan import Plan
from pisub.store import RunFolder, grants
from pisub.text import one_line


def declare(folder: RunFolder, kind: Literal["review", "land"], summary: str) -> str:
    """Records the wish, and says what will come of it. To be done as well takes nothing from a wish to land."""
    if kind == "land" and not folder.request(Plan).terms.worktree:
        raise PisubError(f"Run {folder.id} has no worktree of its own, so there is nothing to land.")
    earlier = grants.intent_of(folder)
    kind = "land" if earlier and earlier.kind == "land" else kind
    grants.record_intent(folder, grants.Intent(kind, one_line(summary, 300) or (earlier.summary if earlier else "")))
    outcome = "lands if its checks pass" if kind == "land" else "is marked as ready for review"
    return f"After your final message, your work {outcome}."

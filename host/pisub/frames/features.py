"""Feature blocks: guidance that a child gets only when its user's words call for it."""

import re
from collections.abc import Sequence

from pisub.agents.hooks import FrameBlock
from pisub.agents.launch import FRAME_CLOSE, FRAME_OPEN
from pisub.frames.notes import framed

LIVE_MAP = FrameBlock(
    name="live-map",
    trigger=r"\b(?:mind[\s-]?maps?|reasoning[\s-]graphs?|live[\s-]maps?)\b",
    text=(
        "Keep a live map while you work: a small graph that the user can watch. Put in it your findings, decisions and "
        "open questions, one short sentence each. It is public, so never put private reasoning or secrets there. A "
        "change is `ID: finding`, `ID < PARENT: finding`, `ID -> ID` for a link, or `-ID` to remove a node. Use "
        "pisub's tools `read_map` and `update_map`. If you lack them, add one closing line `MAP: change` for each."
    ),
)


def triggered(blocks: Sequence[FrameBlock], text: str) -> list[FrameBlock]:
    """What pisub put before the text, such as another session's record, triggers nothing."""
    if text.startswith(FRAME_OPEN):
        text = re.sub(rf"(?s)\A(?:{FRAME_OPEN}.*?{FRAME_CLOSE}\s*+)++", "", text)
    return [block for block in blocks if re.search(block.trigger, text, re.IGNORECASE)]


def with_blocks(text: str, blocks: Sequence[FrameBlock], told: Sequence[str] = ()) -> tuple[str, tuple[str, ...]]:
    """The text after each block that neither it nor anything that the agent was `told` quotes, and their names."""
    due = [block for block in blocks if not any(block.text in each for each in (text, *told))]
    return "\n\n".join([*(framed(block.text) for block in due), text]), tuple(block.name for block in due)

"""Which feature blocks apply to a run."""

import re
from functools import cache

from pisub.agents.hooks import FrameBlock
from pisub.frames.features import LIVE_MAP, triggered
from pisub.registry.plugins import blaming, collect
from pisub.runs.plan import Plan
from pisub.store import RunFolder, inbox


def asked_for_in(text: str) -> list[FrameBlock]:
    return triggered(_known(), text)


def of_run(folder: RunFolder, plan: Plan) -> list[FrameBlock]:
    """Those that its task or any message to it asks for."""
    blocks = asked_for_in(plan.task)
    if blocks and folder.id != folder.root.id:
        # A step's task may hold a diff or another step's output, and the launch's holds only what the user typed.
        blocks = triggered(blocks, folder.root.request(Plan).task)
    for message in inbox.messages(folder, "waiting", "delivered", "handled"):
        blocks += asked_for_in(message.text)
    return list(dict.fromkeys(blocks))


@cache
def _known() -> list[FrameBlock]:
    blocks = {LIVE_MAP.name: LIVE_MAP}
    for block in collect("pisub_frame_blocks"):
        with blaming(str(getattr(block, "name", block)), "gave a frame block that cannot be used"):
            re.compile(block.trigger)
            if not (isinstance(block, FrameBlock) and block.text.strip()) or block.name in blocks:
                raise ValueError("it must be a FrameBlock with a text and a name of its own")
            blocks[block.name] = block
    return list(blocks.values())

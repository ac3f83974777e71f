"""Composes what a child is told besides its task."""

import zlib

from msgspec import Struct

from pisub.agents import Access
from pisub.frames.capability import Capability

VERSION = 1

_IDENTITY = (
    "You are a subagent, started by pisub for one task. Your final message is all that the "
    "caller receives, so make it complete in itself. Say plainly what you did not do or could not check."
)
_FORK = (
    "You are a fork of the conversation above, and you are the child. The original session carries on by itself: its "
    "plans, its unfinished tool calls and its delegating are not your job. Do only the task that follows."
)
_ACCESS: dict[Access, str] = {
    "read": "You can read files and cannot change them.",
    "write": "You can edit files in your working folder and nowhere else. Leave your changes uncommitted.",
    "full": "Nothing restricts your access, so take care with anything that cannot be undone.",
}
_NO_SHELL = "You have no shell, so you cannot run commands or tests. Name the checks that should be run instead."
_QUESTION = (
    "If you cannot go on without a decision from the caller, end with a line that starts with `QUESTION:` and you will "
    "get an answer. Otherwise never write that line."
)
_VERDICT = (
    "End with exactly one of these lines: `VERDICT: fix` if anything must be changed, or `VERDICT: pass` if nothing "
    "must. If you could not do the review, say why and give no verdict."
)
_SCHEMA = "Your final message must be one JSON value that matches this JSON Schema, with nothing around it:\n"


class Briefing(Struct, frozen=True, kw_only=True):
    """What the frame depends on."""

    role: str
    access: Access
    shell: bool
    forked: bool = False
    capability: Capability = Capability("none")
    mcp: bool = False
    verdict: bool = False
    schema: str | None = None


class Frame(Struct, frozen=True):
    text: str

    @property
    def hash(self) -> str:
        return f"v{VERSION}-{zlib.crc32(self.text.encode()):08x}"


def compose(briefing: Briefing) -> Frame:
    """The role, then who the child is and how it must close. Feature blocks, the task and messages follow the frame."""
    rights = [
        _ACCESS[briefing.access],
        "" if briefing.shell else _NO_SHELL,
        briefing.capability.guidance(mcp=briefing.mcp, shell=briefing.shell),
    ]
    parts = [
        briefing.role.strip(),
        _IDENTITY,
        _FORK if briefing.forked else "",
        " ".join(filter(None, rights)),
        _QUESTION,
        _VERDICT if briefing.verdict else "",
        _SCHEMA + briefing.schema if briefing.schema else "",
    ]
    return Frame("\n\n".join(filter(None, parts)))

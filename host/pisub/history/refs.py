"""A REF names one record by its session, its place in the journal and its content, so it outlasts any index."""

import re

_DIGEST = 0xFFFF_FFFF


def write(session_id: str, position: int, digest: int) -> str:
    return f"{session_id}@{position:x}.{digest & _DIGEST:08x}"


def parse(ref: str) -> tuple[str, int] | None:
    """The session and the position, if it has the form of a REF."""
    match = re.fullmatch(r"(?s)(.+)@([0-9a-f]{1,16})\.[0-9a-f]{8}", ref)
    return (match[1], int(match[2], 16)) if match else None

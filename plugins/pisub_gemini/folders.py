"""Where Gemini keeps its settings and its sessions."""

import re
from pathlib import Path

from pisub.agents import Env

ORIGIN = "pisub-origin"
"""The link in an overlay home to the user's real one."""

_REPLY = re.compile(rb'"type":\s*"gemini"')
_SESSION_ID = re.compile(rb'"sessionId":\s*"([^"]+)"')


def gemini_folder(env: Env) -> Path:
    """The user's own folder, also for a pisub that a child started, which inherits the overlay."""
    home = Path(env.get("GEMINI_CLI_HOME") or env.get("HOME") or Path.home())
    return ((home / ORIGIN).readlink() if (home / ORIGIN).is_symlink() else home) / ".gemini"


def journal_folders(env: Env) -> list[Path]:
    folder = gemini_folder(env)
    # The second is for sessions in the macOS sandbox.
    return [folder / "tmp", folder.parent / ".cache/.gemini/tmp"]


def locate(session_id: str, env: Env) -> Path | None:
    """A file's name holds only the start of the id, and a resumed old `.json` leaves a newer `.jsonl` beside it."""
    patterns = (f"*/chats/session-*-{session_id[:8]}.json*", f"*/chats/*/{session_id}.json*")
    found = (path for folder in journal_folders(env) for pattern in patterns for path in folder.glob(pattern))
    exact = [path for path in found if path.suffix in (".json", ".jsonl") and session_of(path) == session_id]
    return max(filter(_has_reply, exact), key=lambda path: (path.suffix, path.stat().st_mtime), default=None)


def _has_reply(journal: Path) -> bool:
    """Gemini takes back a first prompt that got no reply, and refuses to resume or fork what is left."""
    with journal.open("rb") as file:
        return any(_REPLY.search(line) for line in file)


def session_of(journal: Path) -> str | None:
    """The id that a journal of either format starts with."""
    try:
        with journal.open("rb") as file:
            found = _SESSION_ID.search(file.read(4096))
    except OSError:
        return None
    return found[1].decode(errors="replace") if found else None


def project_folder(journal: Path) -> Path:
    """The folder that holds `chats`. A subagent's journal is one level deeper than a session's."""
    return journal.parents[1 if journal.parent.name == "chats" else 2]


def cwd_of(journal: Path) -> str | None:
    try:
        return (project_folder(journal) / ".project_root").read_text("utf-8", "replace").strip() or None
    except OSError:
        return None

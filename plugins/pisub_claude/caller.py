"""Finds the session behind an MCP call. The id in the server's environment goes stale at `/clear` and `/resume`."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path

from pisub.agents import Env, PisubError
from pisub.agents.parent import JOURNAL_LAG_SECONDS
from pisub_claude import config_dir

_TAIL_BYTES = 16 << 20
_RECENT_SECONDS = 24 * 3600  # A call can wait that long for the user's approval.


def session_that_called(call_id: str, env: Env) -> str:
    """The session whose journal holds the call, which is written a moment after it is made."""
    needle = b'"id":' + json.dumps(call_id).encode()
    deadline = time.monotonic() + JOURNAL_LAG_SECONDS
    searched: dict[Path, int] = {}
    while time.monotonic() < deadline:
        for journal, size in _recent(env):
            if searched.get(journal) != size and _makes(journal, needle):
                if "subagents" in journal.parts[len(config_dir(env).parts) + 2 :]:
                    raise PisubError("A Claude Code subagent cannot be forked. Start a fresh child instead.")
                return journal.stem
            searched[journal] = size
        time.sleep(0.02)
    raise PisubError("Claude Code keeps no journal of this session, so it cannot be forked. Start a fresh child.")


def _recent(env: Env) -> list[tuple[Path, int]]:
    found = []
    for pattern in ("*/*.jsonl", "*/*/subagents/**/agent-*.jsonl"):
        for journal in (config_dir(env) / "projects").glob(pattern):
            with suppress(OSError):
                if (status := journal.stat()).st_mtime > time.time() - _RECENT_SECONDS:
                    found.append((status.st_mtime, journal, status.st_size))
    return [(journal, size) for _, journal, size in sorted(found, reverse=True)]


def _makes(journal: Path, needle: bytes) -> bool:
    """A fork copies its parent's calls, but each copy still names the session that made the request."""
    with suppress(OSError, ValueError), journal.open("rb") as file:
        file.seek(max(os.fstat(file.fileno()).st_size - _TAIL_BYTES, 0))
        for line in file:
            if needle in line:
                record = json.loads(line)
                return bool(record.get("requestSessionId") in (None, record.get("sessionId")))
    return False

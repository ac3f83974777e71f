"""Brings a session to the child's folder. From any other, opencode would work in the old one and never exit."""

import json
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pisub.agents import Host, PisubError, Session
from pisub_opencode.database import folder_of


def bring(session: Session, cwd: Path, host: Host, env: Mapping[str, str | None], *, copy: bool) -> str:
    """The id to use in `cwd`. A session of another folder is moved there, or with `copy` left alone and copied."""
    store = Path(session.journal)
    folder = folder_of(session.id, store)
    if folder is None:
        raise PisubError(f"opencode has no session {session.id} in {store}. See `pisub sessions`.")
    if folder == str(cwd):
        return session.id
    file = host.scratch / "session.json"
    output = host.run(["export", session.id], env=env)
    if host.dry_run:
        host.run(["import", str(file)], env=env)
        return "NEW-SESSION" if copy else session.id
    if output.code == 0:
        # The standard library, because a session can hold half of a surrogate pair.
        exported = json.loads(output.stdout)
        session_id = _renew(exported) if copy else session.id
        file.write_text(json.dumps(exported))
        output = host.run(["import", str(file)], env=env)
        if output.code == 0 and folder_of(session_id, store) == str(cwd):
            return session_id
    cause = " ".join(output.stderr.split()) or "no cause was given"
    raise PisubError(f"opencode could not bring session {session.id} to {cwd}: {cause}. Try --handoff instead.")


def _renew(session: dict[str, Any]) -> str:
    """Makes an exported session a new one, whose messages are older than itself, as a fork's are."""
    info = session["info"]
    rows = [info, *(row for message in session["messages"] for row in (message["info"], *message["parts"]))]
    # The first 16 characters of an id set its order.
    ids = {row["id"]: row["id"][:16] + os.urandom(7).hex() for row in rows}
    for key in ("parentID", "share", "revert", "workspaceID"):
        info.pop(key, None)
    for row in rows:
        for key in row.keys() & {"id", "sessionID", "messageID", "parentID", "tail_start_id"}:
            row[key] = ids.get(row[key], row[key])
    now = int(time.time() * 1000)
    info["time"] = {"created": now, "updated": now}
    info["title"] += " (fork)"
    return str(info["id"])

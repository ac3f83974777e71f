"""Remembers which run each `--request-id` started."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from pisub import files
from pisub.errors import PisubError
from pisub.places import state_dir
from pisub.store.folder import RunFolder


def once(key: str, fingerprint: str, create: Callable[[], RunFolder]) -> RunFolder:
    """The run that this key started. Of any number of racing callers, one creates it."""
    path = _folder() / f"{hashlib.sha256(key.encode()).hexdigest()}.key"
    with files.locked(_folder() / "lock"):
        if path.exists():
            run_id, known = path.read_text().split()
            if (folder := RunFolder(run_id)).exists():
                if known != fingerprint:
                    raise PisubError(f"The request id {key!r} started run {run_id}, for another request. Use a new id.")
                return folder
        folder = create()
        files.replace(path, f"{folder.id} {fingerprint}".encode())
        return folder


def forget_removed_runs() -> None:
    with files.locked(_folder() / "lock"):
        for path in _folder().glob("*.key"):
            if not RunFolder(path.read_text().split()[0]).exists():
                path.unlink()


def _folder() -> Path:
    return state_dir() / "requests"

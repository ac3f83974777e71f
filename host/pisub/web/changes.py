"""Tells an open page when to look again, without reading any run."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from pisub.places import state_dir
from pisub.store import RunFolder, open_ids
from pisub.store.folder import runs_dir

LOOK_EVERY = 0.5
"""It also keeps a busy child from making a phone fetch more than twice a second."""
LONGEST_WAIT = 25.0
"""Proxies give up on a silent request after 30 s or more."""


def stamp() -> str:
    """It differs whenever a run does.

    A supervisor replaces a pipe in its launch's folder at each change, and so moves that folder's time. Its death
    frees a lock, and landing or discarding takes away a worktree.
    """
    runs = runs_dir()
    signs: list[object] = [_changed(runs), _changed(state_dir() / "worktrees")]
    for run_id in sorted(open_ids()):
        launch = RunFolder(run_id, runs)
        with suppress(FileNotFoundError):
            signs.append((run_id, _changed(launch.path), launch.supervised()))
    return hashlib.sha256(repr(signs).encode()).hexdigest()[:16]


def _changed(folder: Path) -> int:
    try:
        return os.stat(folder).st_mtime_ns
    except FileNotFoundError:
        return 0

"""Where the parts of one worktree lie. None is found through the child's `.git` file, which the child can rewrite."""

import os
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from pathlib import Path

from pisub import files
from pisub.errors import PisubError
from pisub.store import Worktree
from pisub.worktrees.bench import Bench, open_bench
from pisub.worktrees.git import Git, repository


class Site:
    def __init__(self, worktree: Worktree) -> None:
        self.worktree = worktree
        self.folder = Path(worktree.path)
        self.ref = f"refs/heads/{worktree.branch}"
        self.notes = self.folder.with_name(f"{self.folder.name}.host")
        """The host's own files about the worktree, outside the child's folder."""
        self.index = self.notes / "index"
        """The files as the child found them, with their times, so that only changed ones need reading."""
        self.prepared = self.notes / "prepared"
        """The names of the files that set-up added and git does not ignore."""

    @cached_property
    def known_common(self) -> Path | None:
        """The user's git directory. It is noted, because `repository` may be a worktree that is removed first."""
        note = self.notes / "repository"
        if note.exists() and (noted := Path(os.fsdecode(note.read_bytes()))).is_dir():
            return noted
        top = Path(self.worktree.repository)
        return Git(top).path("--git-common-dir") if top.is_dir() and repository(top) == top else None

    @property
    def common(self) -> Path:
        if not self.known_common:
            raise PisubError(f"{self.worktree.repository} is no longer a git repository.")
        return self.known_common

    @property
    def admin(self) -> Path:
        """Git's own folder for this worktree, with the child's HEAD and index."""
        return self.common / "worktrees" / f"pisub-{self.folder.name}"

    @cached_property
    def git(self) -> Git:
        return Git(self.common, {"GIT_DIR": self.common})

    def bench(self, folder: Path) -> AbstractContextManager[Bench]:
        return open_bench(folder, self.common)

    def registry_lock(self) -> AbstractContextManager[None]:
        """Git's worktree commands fail if they meet another worktree that is half made or half removed."""
        return files.locked(self.folder.parent.with_name("worktrees.lock"))

    def unlock_branch(self) -> None:
        """Clears the lock that a killed git leaves. Only the child, which has ended, and the host move this branch."""
        with suppress(FileNotFoundError, NotADirectoryError):
            (self.common / f"{self.ref}.lock").unlink()

    def link(self, folder: Path) -> None:
        """Ties git's folder for the worktree and the child's to each other."""
        (self.admin / "gitdir").write_bytes(os.fsencode(self.folder / ".git") + b"\n")
        (folder / ".git").write_bytes(b"gitdir: " + os.fsencode(self.admin) + b"\n")


def kept_folder(worktree: Worktree) -> Path:
    """Where the child's ignored files are after a landing. It exists only if there were any."""
    folder = Path(worktree.path)
    return folder.parent.with_name("kept") / folder.name

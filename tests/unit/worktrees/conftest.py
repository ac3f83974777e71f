import os
from pathlib import Path

import pytest

from pisub import worktrees


class Project:
    """The user's repository, with shorthand for what the user and a child do to it."""

    def __init__(self, home):
        self.home, self.top = home, home.project
        self.state = home.runs_dir.parent
        self.started = 0

    def sh(self, script, cwd=None):
        return self.home.execute("sh", "-ec", script, cwd=cwd or self.top).stdout

    def start(self, script="", cwd=None):
        """A new worktree, in which a child has run the script."""
        self.started += 1
        worktree = worktrees.snapshot(cwd or self.top, f"run{self.started}")
        worktrees.create(worktree)
        self.sh(script, worktree.path)
        return worktree

    def files(self, top=None):
        """Each link's target, and each file's content and whether it is executable."""
        top, found = Path(top or self.top), {}
        for path in top.rglob("*"):
            name = str(path.relative_to(top))
            if ".git" in name.split("/"):
                continue
            if path.is_symlink():
                found[name] = os.readlink(path)
            elif path.is_file():
                found[name] = (path.read_bytes(), bool(path.stat().st_mode & 0o100))
        return found

    def git_state(self):
        return (self.top / ".git/index").read_bytes(), self.sh("git rev-parse HEAD; git stash list; cat .git/HEAD")

    def leftovers(self):
        folders = (self.state / "worktrees", self.state / "scratch", self.top / ".git/worktrees")
        return [path for each in folders for path in each.glob("*")] + self.sh("git branch -l 'pisub/*'").split()

    def add_submodule(self, path="lib"):
        origin = self.home.repository(f"origin-{path.replace('/', '-')}")
        self.sh(f"git -c protocol.file.allow=always submodule -q add {origin} {path}; git commit -qm Submodule")

    def trap(self):
        """A command that leaves a mark, and the mark."""
        mark = self.home.root / "mark"
        command = self.home.write(self.home.root / "trap", f'#!/bin/sh\necho "$0 $*" >> {mark}\n')
        command.chmod(0o755)
        return command, mark


@pytest.fixture
def project(active_home):
    return Project(active_home)

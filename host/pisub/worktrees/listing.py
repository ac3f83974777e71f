"""Which files a folder holds, as far as git's ignore rules go. Submodules and nested repositories are just folders."""

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from pisub.places import state_dir
from pisub.worktrees.git import Git

GITLINK = "160000"


def project_files(git: Git) -> set[str]:
    """The tracked and untracked paths of git's folder and of the repositories within it. Some may no longer exist."""
    paths = set(listed(git, "--cached", "--others"))
    # Git ends an untracked repository's name with a slash, and lists a submodule like a file.
    submodules = {path for path, mode, _ in staged(git) if mode == GITLINK}
    for path in submodules | {path.rstrip("/") for path in paths if path.endswith("/")}:
        if inner := nested_repository(git.folder, path):
            paths |= {f"{path}/{each}" for each in project_files(inner)}
    return paths


def listed(git: Git, *kinds: str) -> list[str]:
    """`git ls-files`, without pisub's own state, which lies in the work tree if that is the user's home."""
    own = os.path.relpath(state_dir().resolve(), git.folder) + "/"
    return [path for path in git.fields("ls-files", "-z", "--exclude-standard", *kinds) if not path.startswith(own)]


def staged(git: Git) -> list[tuple[str, str, str]]:
    """The path, mode and object of each entry in the index."""
    rows = (row.partition("\t") for row in git.fields("ls-files", "-z", "--stage"))
    return [(path, details[:6], details.split()[1]) for details, _, path in rows]


def nested_repository(top: Path, path: str) -> Git | None:
    """Git in the submodule or repository at `path`, if one is checked out there."""
    folder = top / path
    if folder.resolve() != top.resolve() / path or not (folder / ".git").exists():
        return None
    return Git(folder, {"GIT_DIR": folder / ".git", "GIT_WORK_TREE": folder})


def on_disk(top: Path, paths: Iterable[str]) -> set[str]:
    """Those paths that are files or links, spelt as on the disk, and not reached through a link."""

    @cache
    def entries(folder: str) -> dict[str, os.DirEntry[str]]:
        if folder and not ((entry := find(folder)) and entry.is_dir(follow_symlinks=False)):
            return {}
        try:
            with os.scandir(top / folder) as found:
                return {each.name: each for each in found}
        except FileNotFoundError:  # a live child may have just removed it
            return {}

    def find(path: str) -> os.DirEntry[str] | None:
        folder, _, name = path.rpartition("/")
        return entries(folder).get(name)

    return {path for path in paths if (entry := find(path)) and (entry.is_symlink() or entry.is_file())}

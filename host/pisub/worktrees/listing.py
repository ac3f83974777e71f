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
    for path in inner_folders(git, paths):
        if inner := nested_repository(git.folder, path) or _unclaimed(git, path):
            paths |= {f"{path}/{each}" for each in project_files(inner)}
    return paths


def inner_folders(git: Git, untracked: Iterable[str]) -> set[str]:
    """The submodules, and the repositories among the untracked paths, which git ends with a slash."""
    return {*submodules(git), *(path.rstrip("/") for path in untracked if path.endswith("/"))}


def submodules(git: Git) -> dict[str, str]:
    """The commit that the index pins for each submodule."""
    return {path: name for path, mode, name in staged(git) if mode == GITLINK}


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
    if not is_real_folder(top, path) or not (folder / ".git").exists():
        return None
    inner = Git(folder, {"GIT_DIR": folder / ".git", "GIT_WORK_TREE": folder})
    return None if inner.attempt("rev-parse")[0] else inner


def is_real_folder(top: Path, path: str) -> bool:
    """Whether it is a folder that is not reached through a link."""
    return (top / path).is_dir() and (top / path).resolve() == top.resolve() / path


def _unclaimed(git: Git, path: str) -> Git | None:
    """Git with nothing tracked, in the folder of a submodule that is not checked out. It would not look there."""
    folder = git.folder / path
    if not is_real_folder(git.folder, path) or not os.listdir(folder):
        return None
    own = git.path("--git-dir")
    return Git(folder, {"GIT_DIR": own, "GIT_WORK_TREE": folder, "GIT_INDEX_FILE": own / "no-such-index"})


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

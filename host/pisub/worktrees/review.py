"""The user's changes as reviewers get them."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from pisub.errors import PisubError
from pisub.worktrees.git import Git, failing_as, joined, required_repository
from pisub.worktrees.listing import inner_folders, listed, nested_repository
from pisub.worktrees.scratch import scratch_folder

_SETTINGS = {
    "core.ignoreStat": "false",
    "core.safecrlf": "false",
    "core.sparseCheckout": "false",
    "core.splitIndex": "false",
    "diff.suppressBlankEmpty": "false",
}


class FileDiff(Struct, frozen=True):
    path: str
    """From the top of the work tree; for a rename, the new name."""
    patch: str


def review_base(cwd: Path, base: str | None) -> str | None:
    """The commit that a review compares with: HEAD, or the merge base with `base`. `None` before the first commit."""
    git = Git(required_repository(cwd, "A review of changes"))
    return git.commit_of("HEAD") if base is None else _merge_base(git, base)


def changes_to_review(cwd: Path, since: str | None) -> list[FileDiff]:
    """How the files, untracked ones too, differ from a `review_base`, wherever HEAD has moved since."""
    git = Git(required_repository(cwd, "A review of changes"))
    with failing_as("Cannot read the changes to review", "Put that right, and try again."):
        return sorted(_changes(git, since, ""), key=lambda change: change.path)


def _merge_base(git: Git, base: str) -> str:
    if not (commit := git.commit_of(base)):
        raise PisubError(f"--base {base!r} is no branch, tag or commit in {git.folder}. Fetch it, or name another.")
    code, output, _ = git.attempt("merge-base", commit, "HEAD")
    if code:
        raise PisubError(f"HEAD shares no history with {base!r}. In a shallow clone, run `git fetch --unshallow`.")
    return output.decode().strip()


def _changes(git: Git, since: str | None, prefix: str) -> Iterator[FileDiff]:
    since = since or git.line("hash-object", "-t", "tree", "--stdin")
    untracked = listed(git, "--others")
    yield from _split(_patch(git, since, prefix, [path for path in untracked if not path.endswith("/")]), prefix)
    for path in inner_folders(git, untracked):
        if inner := nested_repository(git.folder, path):
            pinned = git.object_of(f"{since}:{path}")
            start = (pinned and inner.commit_of(pinned)) or inner.commit_of("HEAD")
            yield from _changes(inner, start, f"{prefix}{path}/")


def _patch(git: Git, since: str, prefix: str, untracked: list[str]) -> bytes:
    """Made in the user's repository, whose line-ending rules say what counts as a change, on a copy of its index."""
    import shutil

    keys = git.fields("config", "--list", "--name-only", "-z")
    no_filters = {key: "" for key in keys if key.startswith("filter.")}
    with scratch_folder() as scratch:
        index = scratch / "index"
        if (original := git.path("--git-path", "index")).exists():
            shutil.copy2(original, index)
        copy = Git(git.folder, {"GIT_INDEX_FILE": index, "GIT_WORK_TREE": git.folder}, _SETTINGS | no_filters)
        empty = git.line("hash-object", "-w", "--stdin")
        # An entry without times stands for whatever its file holds.
        copy.run("update-index", "-z", "--index-info", stdin=joined(f"100644 {empty}\t{path}" for path in untracked))
        sides = (f"--src-prefix=a/{prefix}", f"--dst-prefix=b/{prefix}")
        # To see whether a submodule is dirty, git would run in it, with its filters.
        plain = ("--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty")
        return copy.run("diff-index", "--patch", "-M", *plain, *sides, since, "--")


def _split(patch: bytes, prefix: str) -> Iterator[FileDiff]:
    parts: dict[bytes, bytes] = {}  # a file that became a link has two
    for part in re.split(rb"(?m)^(?=diff --git )", patch)[1:]:
        if renamed := re.search(rb"(?m)^rename to (.*)$", part):
            path = os.fsencode(prefix) + _unquoted(renamed[1])
        else:
            names = part.partition(b"\n")[0].removeprefix(b"diff --git ")
            path = _unquoted(names[: len(names) // 2]).removeprefix(b"a/")
        parts[path] = parts.get(path, b"") + part
    return (FileDiff(path.decode(errors="replace"), text.decode(errors="replace")) for path, text in parts.items())


def _unquoted(name: bytes) -> bytes:
    return name[1:-1].decode("unicode_escape").encode("latin-1") if name.startswith(b'"') else name

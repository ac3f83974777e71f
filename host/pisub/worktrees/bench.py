"""A throwaway git directory that shares only its objects with the user's repository.

It has no config, hooks or filters but these, so files go in and out of git byte for byte and no command runs.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from pisub.worktrees.git import Git, joined
from pisub.worktrees.listing import GITLINK, is_real_folder, on_disk, staged
from pisub.worktrees.scratch import scratch_folder

Entry = tuple[str, str]
"""A file's mode and object, as git writes them."""

_SHA256 = "[core]\nrepositoryFormatVersion = 1\n[extensions]\nobjectFormat = sha256\n"
_AS_IS = "* -text !eol -filter -ident !working-tree-encoding !diff\n"


class Bench(Git):
    def __init__(self, folder: Path, common: Path, scratch: Path) -> None:
        self.scratch = scratch
        self.index = scratch / "index"
        variables: dict[str, str | Path] = {
            "GIT_DIR": scratch,
            "GIT_WORK_TREE": folder,
            "GIT_OBJECT_DIRECTORY": common / "objects",
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "HOME": scratch,
            "XDG_CONFIG_HOME": scratch,
        }
        super().__init__(folder, variables)

    def record(self, paths: Iterable[str], submodules: Mapping[str, str]) -> str:
        """The tree of those of the paths that exist, and of the submodules that are not checked out."""
        known = {path for path, _, _ in staged(self)}
        present = on_disk(self.folder, known.union(paths))
        if gone := known - present:
            self.run("update-index", "-z", "--force-remove", "--stdin", stdin=joined(sorted(gone, reverse=True)))
        self.put({path: (GITLINK, commit) for path, commit in submodules.items() if is_real_folder(self.folder, path)})
        self.run("update-index", "-z", "--add", "--remove", "--replace", "--stdin", stdin=joined(sorted(present)))
        return self.line("write-tree")

    def look_at(self, paths: Iterable[str]) -> dict[str, Entry]:
        """What is now at each of the paths, without storing any of it."""
        self.index.unlink(missing_ok=True)
        present = sorted(on_disk(self.folder, paths))
        self.run("update-index", "-z", "--add", "--info-only", "--stdin", stdin=joined(present))
        return {path: (mode, name) for path, mode, name in staged(self)}

    def put(self, entries: Mapping[str, Entry]) -> None:
        if entries:
            rows = (f"{mode} {name}\t{path}" for path, (mode, name) in sorted(entries.items()))
            self.run("update-index", "-z", "--index-info", stdin=joined(rows))

    def commit(self, tree: str, parents: list[str], message: str) -> str:
        """A commit of the tree; the parent itself if it is the only one and has that tree."""
        if len(parents) == 1 and self.tree_of(parents[0]) == tree:
            return parents[0]
        text = message.replace("\0", "").encode(errors="replace") + b"\n"
        return self.line("commit-tree", tree, *(word for parent in parents for word in ("-p", parent)), stdin=text)

    def tree_of(self, commit: str) -> str:
        return self.line("rev-parse", f"{commit}^{{tree}}")


@contextmanager
def open_bench(folder: Path, common: Path) -> Iterator[Bench]:
    """A bench with an empty index, for the files of `folder` and the objects of the git directory `common`."""
    sha256 = Git(common, {"GIT_DIR": common}).line("rev-parse", "--show-object-format") == "sha256"
    with scratch_folder() as scratch:
        (scratch / "refs").mkdir()
        (scratch / "info").mkdir()
        (scratch / "HEAD").write_text("ref: refs/heads/none\n")
        (scratch / "config").write_text(_SHA256 if sha256 else "")
        (scratch / "info" / "attributes").write_text(_AS_IS)
        yield Bench(folder, common, scratch)

"""What a child wrote where git does not look. It is never landed, and never deleted but by `discard`."""

import os
from collections.abc import Iterator

import msgspec

from pisub import files
from pisub.worktrees.site import Site

# Tools fill these by themselves, and can do so again.
_CACHES = frozenset({"__pycache__", "node_modules", ".DS_Store"})
_CACHE_MARKS = frozenset({"CACHEDIR.TAG", "pyvenv.cfg"})


def note_set_up(site: Site, tree: str) -> None:
    files.replace(site.notes / "set-up", msgspec.msgpack.encode(dict(_outside(site, tree))))


def ignored_work(site: Site, tree: str) -> list[str]:
    """The files that are not in the tree, and that are neither a cache nor as set-up left them."""
    note = site.notes / "set-up"
    set_up = msgspec.msgpack.decode(note.read_bytes(), type=dict[bytes, str]) if note.exists() else {}
    return sorted(os.fsdecode(path) for path, stamp in _outside(site, tree) if set_up.get(path) != stamp)


def _outside(site: Site, tree: str) -> Iterator[tuple[bytes, str]]:
    inside = {".git", *site.git.fields("ls-tree", "-r", "-z", "--name-only", "--full-tree", tree)}
    for parent, folders, names in os.walk(site.folder):
        prefix = f"{parent}/".removeprefix(f"{site.folder}/")
        if prefix and not _CACHE_MARKS.isdisjoint(names):
            folders.clear()
            continue
        folders[:] = (name for name in folders if name not in _CACHES and prefix + name not in inside)
        links = [name for name in folders if os.path.islink(f"{parent}/{name}")]
        for name in (*names, *links):
            # A `.git` that is a file only points to a repository.
            if name not in _CACHES and name != ".git" and prefix + name not in inside:
                try:
                    status = os.lstat(f"{parent}/{name}")
                except FileNotFoundError:  # a live child has just removed it
                    continue
                yield os.fsencode(prefix + name), f"{status.st_size} {status.st_mtime_ns}"

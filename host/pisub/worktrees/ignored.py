"""What a child wrote where git does not look. It is never landed, and never deleted but by `discard`."""

import os
from collections.abc import Iterable, Iterator

import msgspec

from pisub import files
from pisub.worktrees.site import Site

# Tools fill these by themselves, and can do so again.
_CACHES = frozenset({"__pycache__", "node_modules", ".DS_Store"})
_CACHE_MARKS = frozenset({"CACHEDIR.TAG", "pyvenv.cfg"})


def note_by_products(site: Site, tree: str, work: Iterable[str] = ()) -> None:
    """Notes that every file outside the tree, except `work`, was left by set-up or a check and not by the child."""
    spared = set(work)
    stamps = {os.fsencode(path): stamp for path, stamp in _outside(site, tree) if path not in spared}
    files.replace(files.make_private_dir(site.notes) / "by-products", msgspec.msgpack.encode(stamps))


def by_products(site: Site, paths: Iterable[str]) -> set[str]:
    """Those of the paths that are still as set-up or a check left them."""
    noted = _noted(site)
    return {path for path in paths if path in noted and noted[path] == _stamp(f"{site.folder}/{path}")}


def ignored_work(site: Site, tree: str) -> list[str]:
    """The files that are not in the tree, and are neither a cache nor a by-product."""
    noted = _noted(site)
    return sorted(path for path, stamp in _outside(site, tree) if noted.get(path) != stamp)


def _noted(site: Site) -> dict[str, str]:
    note = site.notes / "by-products"
    stamps = msgspec.msgpack.decode(note.read_bytes(), type=dict[bytes, str]) if note.exists() else {}
    return {os.fsdecode(path): stamp for path, stamp in stamps.items()}


def _stamp(path: str) -> str | None:
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return f"{status.st_size} {status.st_mtime_ns}"


def _outside(site: Site, tree: str) -> Iterator[tuple[str, str]]:
    inside = {".git", *site.git.fields("ls-tree", "-r", "-z", "--name-only", "--full-tree", tree)}
    for parent, folders, names in os.walk(site.folder):
        prefix = f"{parent}/".removeprefix(f"{site.folder}/")
        if prefix and not _CACHE_MARKS.isdisjoint(names):
            folders.clear()
            continue
        folders[:] = (name for name in folders if name not in _CACHES and prefix + name not in inside)
        # A link to a folder, or a folder that cannot be read, counts as one file.
        closed = [name for name in folders if not _can_enter(f"{parent}/{name}")]
        folders[:] = set(folders).difference(closed)
        # A `.git` that is a file only points to a repository.
        for name in {*names, *closed} - _CACHES - {".git"}:
            if prefix + name not in inside and (stamp := _stamp(f"{parent}/{name}")):
                yield prefix + name, stamp


def _can_enter(folder: str) -> bool:
    return not os.path.islink(folder) and os.access(folder, os.R_OK | os.X_OK)

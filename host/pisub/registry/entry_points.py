"""Finds the entry points of the group `pisub`.

Importing `importlib.metadata` and scanning every distribution takes longer than a search may, so the answer
is cached until a folder on `sys.path` changes, which any install or removal makes it do.
"""

import os
import sys
import zlib
from contextlib import suppress

import msgspec

from pisub.files import make_private_dir, replace
from pisub.places import cache_dir


class _Cache(msgspec.Struct):
    folders: dict[str, int]
    targets: dict[str, str]


def entry_points() -> dict[str, str]:
    """Each plugin's name, and its `module` or `module:attribute`."""
    searched = sys.path if sys.flags.safe_path else sys.path[1:]  # the first is the script's folder or the cwd
    folders = {folder: os.stat(folder).st_mtime_ns for folder in searched if os.path.isdir(folder)}
    path = cache_dir() / f"plugins-{zlib.crc32(os.fsencode(sys.prefix)):08x}.json"
    with suppress(OSError, msgspec.DecodeError):
        cache = msgspec.json.decode(path.read_bytes(), type=_Cache)
        if cache.folders == folders:
            return cache.targets
    from importlib.metadata import distributions

    found = (point for each in distributions(path=list(folders)) for point in each.entry_points.select(group="pisub"))
    targets = dict(sorted((point.name, point.value) for point in found))
    with suppress(OSError):
        make_private_dir(path.parent)
        replace(path, msgspec.json.encode(_Cache(folders, targets)), durable=False)
    return targets

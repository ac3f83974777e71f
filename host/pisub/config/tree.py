"""Walks a folder of settings, which may come from a stranger."""

import os
from collections.abc import Iterator
from pathlib import Path

from pisub.errors import PisubError

MAX_ENTRIES = 10_000
_GENERATED = frozenset({".git", "node_modules", "__pycache__", ".DS_Store"})


def files_below(top: Path) -> Iterator[Path]:
    """`top` if it is a regular file, else those below it, shallow ones first. Links are followed, not in circles."""
    queue: list[tuple[Path, frozenset[str]]] = [(top, frozenset())]
    for path, above in queue:
        if os.path.isfile(path):
            yield path
        elif os.path.isdir(path) and (real := os.path.realpath(path)) not in above:
            inside = above | {real}
            queue += [(path / name, inside) for name in sorted(os.listdir(path)) if name not in _GENERATED]
            if len(queue) > MAX_ENTRIES:
                raise PisubError(f"{top} holds over {MAX_ENTRIES:,} files and folders. Move out what is no setting.")

"""The files of a launch: those that its children may read, and what the host must remember for a resume."""

import hashlib
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

import msgspec

from pisub import files

T = TypeVar("T")


def digest(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:12]


class Artifacts:
    def __init__(self, launch: Path) -> None:
        self.folder = launch / "artifacts"
        self._memory = launch / "memory"

    def keep(self, name: str, text: str) -> Path:
        path = files.make_private_dir(self.folder) / name
        if not (path.exists() and path.read_bytes() == text.encode()):
            files.replace(path, text.encode())
        return path

    def keep_whole(self, text: str, suffix: str) -> Path:
        """It is named for its content, so a task that names it changes when the text does."""
        return self.keep(digest(text) + suffix, text)

    async def remembered(self, key: str, kind: type[T], compute: Callable[[], Awaitable[T]]) -> T:
        """What was computed under this key by any supervisor of the launch."""
        path = self._memory / f"{key}.json"
        if path.exists():
            return msgspec.json.decode(path.read_bytes(), type=kind)
        value = await compute()
        files.make_private_dir(self._memory)
        files.replace(path, msgspec.json.encode(value))
        return value

"""The files of a launch: those that its children may read, and what the host must remember for a resume."""

import hashlib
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

    def recall(self, key: str, kind: type[T]) -> T | None:
        """What any supervisor of the launch remembered under this key."""
        path = self._memory / f"{key}.json"
        return msgspec.json.decode(path.read_bytes(), type=kind) if path.exists() else None

    def remember(self, key: str, value: T) -> T:
        files.replace(files.make_private_dir(self._memory) / f"{key}.json", msgspec.json.encode(value))
        return value

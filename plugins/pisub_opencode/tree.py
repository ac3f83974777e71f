"""Reads the tree of JSON files in which releases before 1.2 kept their sessions."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path

import msgspec
from msgspec import Struct, field

from pisub.agents import About, Item
from pisub_opencode import journal
from pisub_opencode.records import decode


class _Session(Struct):
    directory: str | None = None
    title: str = ""
    parent: str | None = field(name="parentID", default=None)
    time: journal.Times = journal.Times()


class SessionTree:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files = {path.stem: path for path in folder.glob("session/*/*.json")}

    def stamps(self) -> Mapping[str, str]:
        """Leaves out what opencode has moved to its database, since it does not delete the files."""
        moved: Mapping[str, str] = {}
        if self._files and (database := self._folder.with_name("opencode.db")).is_file():
            from pisub_opencode.database import SessionTables

            with closing(SessionTables(database)) as tables:
                moved = tables.stamps()
        return {
            key: ":".join(str(path.stat().st_mtime_ns) for path in (file, *self._below("message", key)[-1:]))
            for key, file in self._files.items()
            if key not in moved
        }

    def read(self, session_id: str) -> Iterator[Item]:
        try:
            session = decode(self._files[session_id].read_bytes(), _Session)
        except msgspec.DecodeError:
            session = _Session()
        yield About(id=session_id, cwd=session.directory, title=journal.title(session.title), parent=session.parent)
        for message in self._below("message", session_id):
            parts = (path.read_bytes() for path in self._below("part", message.stem))
            yield from journal.items(message.read_bytes(), parts, session.time.created)

    def close(self) -> None:
        pass

    def _below(self, kind: str, owner: str) -> list[Path]:
        return sorted((self._folder / kind / owner).glob("*.json"))

"""What agy keeps in SQLite beside a transcript. The formats are private, so what cannot be read is left unknown."""

from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import apsw
import msgspec

from pisub.agents import About, Reply, Usage

_VARINT, _BYTES = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


def about(state: Path, session_id: str) -> About:
    query = "SELECT title, workspace_uris, parent_conversation_id FROM conversation_summaries WHERE conversation_id = ?"
    for title, uris, parent in _rows(state / "conversation_summaries.db", query, session_id):
        cwd = None
        with suppress(ValueError, IndexError, msgspec.DecodeError):
            cwd = unquote(urlsplit(msgspec.json.decode(uris or "[]", type=list[str])[0]).path)
        return About(id=session_id, cwd=cwd, title=title or None, parent=parent or None)
    return About(id=session_id)


def model_calls(state: Path, session_id: str, after: int, time: float | None) -> Iterator[tuple[int, Reply]]:
    """The conversation's later model calls, each with its number. `time` is for those that have none."""
    query = "SELECT idx, data FROM gen_metadata WHERE idx > ? ORDER BY idx"
    for number, data in _rows(state / "conversations" / f"{session_id}.db", query, after):
        with suppress(LookupError, TypeError, ValueError):
            call = _fields(_fields(data)[1])
            tokens = _fields(call[4])
            usage = Usage(int(tokens.get(2, 0)), int(tokens.get(5, 0)), 0, int(tokens.get(3, 0)))
            seconds = _fields(_fields(call.get(9, b"")).get(4, b"")).get(1)
            model = str(call.get(19, b""), "utf-8", "replace") or None
            yield number, Reply(f"call:{number}", model, usage, float(seconds) if seconds else time)


def _rows(path: Path, query: str, value: str | int) -> Iterator[tuple[Any, ...]]:
    with suppress(apsw.Error), closing(apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READONLY)) as connection:
        connection.set_busy_timeout(1000)
        yield from connection.execute(query, (value,))


def _fields(message: bytes) -> dict[int, Any]:
    """The numbers and byte strings of one protobuf message, by field. No schema is published."""
    fields: dict[int, Any] = {}
    at = 0
    while at < len(message):
        tag, at = _varint(message, at)
        number, kind = divmod(tag, 8)
        if kind == _VARINT:
            fields[number], at = _varint(message, at)
        elif kind == _BYTES:
            size, at = _varint(message, at)
            fields[number], at = message[at : at + size], at + size
        else:
            at += _FIXED_SIZES[kind]
    return fields


def _varint(message: bytes, start: int) -> tuple[int, int]:
    value = 0
    for place, byte in enumerate(message[start : start + 10]):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value, start + place + 1
    raise IndexError("The number does not end.")

"""TOML as text: where each setting stands, so that errors can name its line and edits can leave the rest alone."""

import re
import tomllib
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from pisub.config.values import Key

_TOKEN = (
    r'"""(?:[^"\\]|\\[\s\S]|"(?!""))*+"{3,5}'
    r"|'''[\s\S]*?'{3,5}"
    r'|"(?:[^"\\]|\\.)*+"'
    r"|'[^']*'"
    r"|#[^\r\n]*"
    r"""|[^\s"'#=\[\]{}]+"""
    r"|[\n=\[\]{}]"
)


class Statement(Struct, frozen=True):
    """A `[table]` line, or a setting with its value. Offsets leave out the comment that follows it."""

    key: Key
    table: Key
    """The table that it stands in. For a `[table]` line, that is `key`."""
    start: int
    value: int | None
    end: int


def parse_key(text: str) -> Key:
    """The parts of `a.b."c.d"`. Raises `ValueError` if it is no TOML key."""
    node: Any = tomllib.loads(f"{text} = 0")
    parts = []
    while isinstance(node, dict):
        ((name, node),) = node.items()
        parts.append(name)
    return tuple(parts)


def statements(text: str) -> Iterator[Statement]:
    """The statements of valid TOML, in order."""
    table: Key = ()
    tokens: list[re.Match[str]] = []
    depth = 0
    for token in re.finditer(_TOKEN, text + "\n"):
        depth += (token[0] in ("[", "{")) - (token[0] in ("]", "}"))
        if token[0][0] not in "#\n":
            tokens.append(token)
        elif tokens and not depth:
            start, end = tokens[0].start(), tokens[-1].end()
            if tokens[0][0] == "[":
                table = parse_key(text[start:end].strip("[]"))
                yield Statement(table, table, start, None, end)
            else:
                equals = [each[0] for each in tokens].index("=")
                key = table + parse_key(text[start : tokens[equals].start()])
                yield Statement(key, table, start, tokens[equals + 1].start(), end)
            tokens = []


def comments(text: str) -> list[str]:
    return [token for token in re.findall(_TOKEN, text) if token.startswith("#")]


def line_of(text: str, key: Key) -> int:
    """The first line that sets the key, or else the nearest table that holds it."""

    def shared(statement: Statement) -> int:
        pairs = list(zip(statement.key, key, strict=False))
        return len(pairs) if all(left == right for left, right in pairs) else 0

    return text.count("\n", 0, max(statements(text), key=shared).start) + 1

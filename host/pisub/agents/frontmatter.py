"""Front matter as people really write it: mostly YAML, and about one file in twenty not quite.

Every single value stays text, so `off` is no boolean and `5.10` keeps its zero.
"""

import re
from collections.abc import Collection, Iterator
from typing import Any

from pisub.errors import PisubError
from pisub.text import inert

MAX_LENGTH = 32_768
MAX_DEPTH = 16
MAX_VALUES = 10_000

Fields = dict[str, Any]
"""Each value is text, a list or a map."""

_KEY = r"([A-Za-z_][\w-]*)[ \t]*:"
_PLAIN = r"([a-z][a-z_-]*): (\w(?:[^#\t]*[^#\s])?) *"
_NULLS = ("~", "null", "Null", "NULL")


def folded(key: str) -> str:
    """What `maxTurns`, `max_turns` and `Max-Turns` have in common."""
    return key.lower().replace("-", "").replace("_", "")


def split_front_matter(text: str, known: Collection[str]) -> tuple[Fields | None, str]:
    """The fields, or `None` if the text has no front matter, and the body. Keys are spelled as in `known`."""
    spellings = {folded(key): key for key in known}
    opening = re.match(r"\s*+---[^\S\n]*+\n", text)
    if not opening:
        late = re.match(rf"(?:.*+\n){{1,4}}?---[^\S\n]*+\n{_KEY}", text)
        if late and folded(late[1]) in spellings:
            raise PisubError("Its front matter is not at the top. Remove what stands before the first ---.")
        return None, text.strip()
    rest = text[opening.end() :]
    closing = re.search(r"(?m)^---+[^\S\n]*$", rest)
    if not closing:
        raise PisubError("Its front matter never ends. Close it with a line of ---.")
    head = rest[: closing.start()]
    if len(head) > MAX_LENGTH:
        raise PisubError(f"Its front matter is longer than {MAX_LENGTH:,} characters. Move the long text below it.")
    # Pasted text brings invisible characters. Before `tools`, one would hide the key and so widen access.
    head = re.sub(r"[\u200b\u2060\ufeff]", "", inert(head)).replace("\xa0", " ")
    fields: Fields = {}
    for written, value in _plain(head) or _yaml(head) or _by_line(head, spellings):
        key = spellings.get(folded(written), written)
        if fields.setdefault(key, value) != value and key in known:
            raise PisubError(f"Its front matter sets {key} twice. Keep one.")
    return fields, rest[closing.end() :].strip()


def _plain(head: str) -> list[tuple[str, Any]] | None:
    """Lines of `key: words` need no YAML parser, which takes longer to import than finding a profile may."""
    matches = [re.fullmatch(_PLAIN, line) for line in head.split("\n") if line]
    pairs = [(match[1], match[2]) for match in matches if match and match[2] not in _NULLS]
    return pairs if len(pairs) == len(matches) and len(dict(pairs)) == len(pairs) else None


def _by_line(head: str, known: Collection[str]) -> Iterator[tuple[str, Any]]:
    """Reads each field alone, so that a faulty description cannot take a list of tools down with it."""
    import textwrap

    chunks: list[tuple[str, list[str]]] = []
    for line in textwrap.dedent(head.expandtabs(2)).split("\n"):
        start = re.match(_KEY, line)
        # Descriptions run on over lines such as `user: ...`, which only look like keys.
        in_description = bool(chunks) and folded(chunks[-1][0]) == "description"
        if start and (folded(start[1]) in known or not in_description):
            chunks.append((start[1], [line[start.end() :]]))
        elif line.strip() and not line.lstrip().startswith("#"):
            stray = re.match(r"""[\s"']*+([\w-]++)[\s"']*[:=\uff1a]""", line)
            if not chunks or (stray and folded(stray[1]) in known and not _is_nested(chunks[-1][1], line)):
                raise PisubError(f"Its front matter has the line {line!r:.60}. Write `key: value`, not indented.")
            chunks[-1][1].append(line)
    for key, lines in chunks:
        written = "\n".join(lines)
        pairs = _yaml(f"key: {written}")
        yield key, pairs[0][1] if pairs and len(pairs) == 1 else written.strip()


def _is_nested(lines: list[str], line: str) -> bool:
    return line[0] == " " and lines[0].strip()[:1] in ("", "|", ">", "{", "#")


def _yaml(head: str) -> list[tuple[str, Any]] | None:
    """The keys and values, or `None` if the text is no YAML map. It is built from events, to bound depth and size."""
    import yaml

    anchors: dict[str, tuple[Any, int]] = {}
    count = 0

    def build(event: Any, depth: int, anchored: bool) -> Any:
        nonlocal count
        before = count
        value: Any
        if isinstance(event, yaml.AliasEvent):
            value, size = anchors[event.anchor or ""]
            count += size
            if anchored and not isinstance(value, str):
                raise PisubError("Its front matter has an alias inside an anchor, which can explode. Write it out.")
        elif isinstance(event, yaml.ScalarEvent):
            value = "" if event.value in _NULLS and not event.style else event.value
            value.encode()  # an escape can spell half a surrogate pair
            count += 1 + len(value) // 16
        elif depth > MAX_DEPTH:
            raise PisubError(f"Its front matter is nested over {MAX_DEPTH} levels deep. Flatten it.")
        else:
            count += 1
            value = []
            while not isinstance(inner := next(events), yaml.CollectionEndEvent):
                value.append(build(inner, depth + 1, anchored or bool(event.anchor)))
            if isinstance(event, yaml.MappingStartEvent):
                pairs = list(zip(value[::2], value[1::2], strict=True))
                if not all(isinstance(key, str) for key, _ in pairs):
                    raise ValueError("a key is not text")
                value = _with_merges(pairs)
        if count > MAX_VALUES:
            raise PisubError(f"Its front matter expands to over {MAX_VALUES:,} values. Use fewer aliases or items.")
        if event.anchor and not isinstance(event, yaml.AliasEvent):
            anchors[event.anchor] = value, count - before
        return value

    events = yaml.parse(head, Loader=yaml.BaseLoader)
    try:
        first = next((event for event in events if isinstance(event, yaml.NodeEvent)), None)
        top = build(first, 0, False) if isinstance(first, yaml.MappingStartEvent) else None
        if top is None or any(isinstance(event, yaml.NodeEvent) for event in events):
            return None
    except (yaml.YAMLError, KeyError, ValueError, OverflowError):
        return None
    return list(top.items())


def _with_merges(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    own = dict(pairs)
    if len(own) < len(pairs):
        raise ValueError("a key is repeated")
    merged = own.pop("<<", [])
    for base in merged if isinstance(merged, list) else [merged]:
        if not isinstance(base, dict):
            raise ValueError("only maps can be merged")
        own = base | own
    return own


def listed(value: Any) -> list[str]:
    """The items of a list, or of text with commas or line breaks outside parentheses."""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return [item.strip() for item in value if item.strip()]
    if not isinstance(value, str):
        raise PisubError(f"{value!r:.60} is not a list of names. Write it like `a, b`.")
    items = re.findall(r"(?:\([^()]*+\)|[^,;\n])++", value)
    return [name for item in items if (name := item.strip(" \t[]\"'“”‘’`").removeprefix("- ").strip())]  # noqa: RUF001

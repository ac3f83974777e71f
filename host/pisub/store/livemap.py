"""The live map: a small graph of findings that all the children of one launch share."""

import re
from collections.abc import Iterator, Sequence

import msgspec
from msgspec import Struct

from pisub import files
from pisub.errors import PisubError
from pisub.store.folder import RunFolder
from pisub.text import one_line

MOST_NODES, MOST_LINKS, LONGEST_TEXT = 60, 60, 160
_ID = r"\w[\w.-]{0,31}"


class Node(Struct, frozen=True):
    text: str
    parent: str | None = None


class LiveMap(Struct, frozen=True):
    revision: int = 0
    nodes: dict[str, Node] = {}
    links: tuple[tuple[str, str], ...] = ()
    """Connections besides those from a node to its parent."""

    def walk(self, parent: str | None = None, last: tuple[bool, ...] = ()) -> Iterator[tuple[str, tuple[bool, ...]]]:
        """Each id after its parent's, and for each level down to it whether that node is the last of its siblings."""
        ids = [name for name, node in self.nodes.items() if node.parent == parent]
        for name in ids:
            yield name, (place := (*last, name == ids[-1]))
            yield from self.walk(name, place)


def read_map(run: RunFolder) -> LiveMap:
    """The map of the run's launch. It has no nodes if nobody drew one."""
    try:
        return msgspec.json.decode((run.root.path / "map.json").read_bytes(), type=LiveMap)
    except FileNotFoundError:
        return LiveMap()


def update_map(run: RunFolder, changes: Sequence[str], revision: int | None) -> LiveMap:
    """Makes all the changes or none. A `revision` must be the current one."""
    if len(changes) > (most := 2 * (MOST_NODES + MOST_LINKS)):
        raise PisubError(f"Make {most} changes to the map at most.")
    with files.locked(run.root.path / "map.lock"):
        now = read_map(run)
        if revision not in (None, now.revision):
            raise PisubError(f"The map is at revision {now.revision}, not {revision}. Read it, then try again.")
        nodes, links = dict(now.nodes), list(now.links)
        for change in changes:
            _apply(change.strip(), nodes, links)
        if len(nodes) > MOST_NODES or len(links) > MOST_LINKS:
            raise PisubError(f"A map has {MOST_NODES} nodes and {MOST_LINKS} links at most. Remove or merge some.")
        after = LiveMap(now.revision + 1, nodes, tuple(links))
        files.replace(run.root.path / "map.json", msgspec.json.encode(after))
    return after


def as_changes(drawn: LiveMap) -> list[str]:
    """The changes that would draw this map."""
    nodes = ((name, drawn.nodes[name]) for name, _ in drawn.walk())
    lines = [f"{name}{f' < {node.parent}' if node.parent else ''}: {node.text}" for name, node in nodes]
    return lines + [f"{source} -> {target}" for source, target in drawn.links]


def tree(drawn: LiveMap) -> str:
    lines = []
    for name, (_, *below) in drawn.walk():
        stems = "".join("   " if last else "│  " for last in below[:-1])
        branch = "" if not below else "└─ " if below[-1] else "├─ "
        targets = ", ".join(target for source, target in drawn.links if source == name)
        lines.append(f"{stems}{branch}{name}: {drawn.nodes[name].text}" + (f"  → {targets}" if targets else ""))
    return "\n".join(lines)


def mermaid(drawn: LiveMap) -> str:
    """Ids are numbered and punctuation is written as entities, so that no agent's text is read as Mermaid or HTML."""
    ids = {name: f"n{number}" for number, (name, _) in enumerate(drawn.walk(), 1)}
    lines = ["flowchart TD"]
    for name, short in ids.items():
        node = drawn.nodes[name]
        label = re.sub(r"[^\w .,/-]", lambda found: f"#{ord(found[0])};", node.text)
        lines += [f'  {short}["{label}"]', *([f"  {ids[node.parent]} --> {short}"] if node.parent else [])]
    return "\n".join(lines + [f"  {ids[source]} -.-> {ids[target]}" for source, target in drawn.links])


def _apply(change: str, nodes: dict[str, Node], links: list[tuple[str, str]]) -> None:
    def known(name: str) -> str:
        if name not in nodes:
            raise PisubError(f"The map has no node {name!r}. Add it first.")
        return name

    def lineage(name: str | None) -> list[str]:
        return [name, *lineage(nodes[name].parent)] if name else []

    if found := re.fullmatch(rf"({_ID})\s*(?:<\s*({_ID})\s*)?:(.+)", change, re.DOTALL):
        name, parent, text = found[1], found[2] and known(found[2]), one_line(found[3], LONGEST_TEXT + 1)
        if not 0 < len(text) <= LONGEST_TEXT:
            raise PisubError(f"The text of {name!r} must have 1 to {LONGEST_TEXT} characters.")
        if name in lineage(parent):
            raise PisubError(f"{name!r} cannot be below itself. Use a link, `{parent} -> {name}`.")
        nodes[name] = Node(text, parent or (nodes[name].parent if name in nodes else None))
    elif found := re.fullmatch(rf"({_ID})\s*->\s*({_ID})", change):
        links += {(known(found[1]), known(found[2]))} - set(links)
    elif found := re.fullmatch(rf"-\s*({_ID})", change):
        top = known(found[1])
        for name in [name for name in nodes if top in lineage(name)]:
            del nodes[name]
        links[:] = [link for link in links if nodes.keys() >= set(link)]
    else:
        forms = "`ID: text`, `ID < PARENT: text`, `ID -> ID` or `-ID`"
        raise PisubError(f"{one_line(change, 60)!r} is not a change to the map. Write {forms}, with a one-word ID.")

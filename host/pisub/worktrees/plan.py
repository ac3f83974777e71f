"""Works out what landing would make of each of the user's files, or which ones conflict. It changes none."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from pisub.errors import PisubError
from pisub.worktrees.bench import Bench, Entry
from pisub.worktrees.git import Git
from pisub.worktrees.listing import GITLINK, submodules

LINK = "120000"
_NAMES_SHOWN = 20


class Step(NamedTuple):
    """None is no file."""

    before: Entry | None
    after: Entry | None


def make_plan(bench: Bench, base: str, tree: str, prepared: set[str]) -> dict[str, Step]:
    """A step for each file that the child changed. The bench is in the user's work tree; set-up added `prepared`."""
    changes, renames = _changes(bench, base, tree)
    ours = bench.look_at(changes)
    steps: dict[str, Step] = {}
    for old, new in renames:
        # The user's edits follow a file that the child renamed.
        if new not in ours and (merged := _merge(bench, old, changes[old].before, ours.get(old), changes[new].after)):
            steps |= {old: Step(ours[old], None), new: Step(None, merged)}
    conflicts = set()
    for path, (before, after) in changes.items():
        if path in steps:
            continue
        if (mine := ours.get(path)) in (before, after) or (not mine and path in prepared):
            steps[path] = Step(mine, after)
        elif merged := _merge(bench, path, before, mine, after):
            steps[path] = Step(mine, merged)
        else:
            conflicts.add(path)
    _check_submodules(bench.folder, steps.keys() | conflicts)
    if conflicts := conflicts | obstacles(bench.folder, steps):
        names = [path if path.isprintable() else repr(path) for path in sorted(conflicts)]
        more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
        settle = "Merge each by hand, and put the result in both places."
        raise PisubError(f"it conflicts with your changes to {', '.join(names[:_NAMES_SHOWN])}{more}. {settle}")
    return steps


def obstacles(top: Path, steps: dict[str, Step]) -> set[str]:
    """The user's files that stand where the steps need a folder, and their folders where the steps need a file."""
    going = {path for path, step in steps.items() if step.before and not step.after}
    recased = {path.casefold() for path in going}  # where the disk ignores case, a renamed file seems to exist already
    found = set()
    for path in (path for path, step in steps.items() if step.after and not step.before):
        parents = map(str, reversed(PurePosixPath(path).parents[:-1]))
        if blocked := next((each for each in parents if not _is_folder(top / each)), None):
            if blocked not in going and os.path.lexists(top / blocked):
                found.add(blocked)
        elif _is_folder(top / path):
            found.update(set(_files_below(top, path)) - going)
        elif os.path.lexists(top / path) and path.casefold() not in recased:
            found.add(path)
    return found


def _check_submodules(top: Path, paths: set[str]) -> None:
    """Files in the folder of a submodule that is not checked out would keep git from ever checking it out."""
    for folder in submodules(Git(top)):
        if not (top / folder / ".git").exists() and any(path.startswith(f"{folder}/") for path in paths):
            raise PisubError(f"it changes the submodule {folder}, which needs `git submodule update --init` here.")


def _changes(bench: Bench, base: str, tree: str) -> tuple[dict[str, Step], list[tuple[str, str]]]:
    """The child's change to each file, and its renames."""
    changes: dict[str, Step] = {}
    renames = []
    fields = iter(bench.fields("diff-tree", "-r", "-z", "-M", base, tree))
    for header in fields:
        old_mode, new_mode, old_name, new_name, status = header.lstrip(":").split()
        before, after, path = _entry(old_mode, old_name), _entry(new_mode, new_name), next(fields)
        if status.startswith("R"):
            new_path = next(fields)
            changes |= {path: Step(before, None), new_path: Step(None, after)}
            renames.append((path, new_path))
        elif before or after:
            changes[path] = Step(before, after)
    return changes, renames


def _entry(mode: str, name: str) -> Entry | None:
    return None if mode in ("000000", GITLINK) else (mode, name)


def _merge(bench: Bench, path: str, base: Entry | None, ours: Entry | None, theirs: Entry | None) -> Entry | None:
    """Both sides' changes to one file, or None if they conflict. `ours` is the user's file at `path`."""
    if not (base and ours and theirs):
        return None
    if ours in (base, theirs):
        return theirs
    if LINK in (base[0], ours[0], theirs[0]):
        return None
    mode = ours[0] if theirs[0] == base[0] else theirs[0]
    if ours[1] in (base[1], theirs[1]):
        return mode, theirs[1]
    if theirs[1] == base[1]:
        return mode, bench.line("hash-object", "-w", "--no-filters", "--", bench.folder / path)
    sides = {bench.scratch / "base": base, bench.scratch / "theirs": theirs}
    for file, (_, name) in sides.items():
        file.write_bytes(bench.run("cat-file", "blob", name))
    code, merged, _ = bench.attempt("merge-file", "--stdout", "--", bench.folder / path, *sides)
    return None if code else (mode, bench.line("hash-object", "-w", "--stdin", stdin=merged))


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _files_below(top: Path, folder: str) -> Iterator[str]:
    for name in os.listdir(top / folder):
        path = f"{folder}/{name}"
        yield from _files_below(top, path) if _is_folder(top / path) else [path]

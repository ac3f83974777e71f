"""Where the project around a folder begins, and where git keeps its own files."""

import os
from pathlib import Path


def project_root(cwd: Path) -> Path:
    return next((folder for folder in (cwd, *cwd.parents) if (folder / ".git").exists()), cwd)


def git_dirs(cwd: Path) -> list[Path]:
    """`.git`, and for a linked worktree or a submodule the folders that it leads to."""
    found = [project_root(cwd) / ".git"]
    if found[0].is_file():
        found.append(_follow(found[0]))
        if (common := found[1] / "commondir").is_file():
            found.append(_follow(common))
    return [path for path in found if path.exists()]


def _follow(pointer: Path) -> Path:
    return pointer.parent / os.fsdecode(pointer.read_bytes()).removeprefix("gitdir: ").rstrip("\r\n")

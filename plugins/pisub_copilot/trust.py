"""Copilot runs the hooks and servers of a folder that it trusts, or of one below that, and no flag stops it."""

import os
from collections.abc import Iterator
from pathlib import Path

from pisub.agents import Env, PisubError
from pisub.agents.jsonc import parse_jsonc
from pisub.agents.project import git_root, main_checkout, project_folders
from pisub_copilot import config_dir

_CODE = (".github/hooks/**/*.json", ".github/extensions/*", ".github/mcp.json", ".github/lsp.json", ".mcp.json")
_SETTINGS = (".github/copilot/settings*.json", ".claude/settings*.json")
# A key can be spelt with escapes, so a file that has one counts as well.
_NAMES_CODE = (b'"hooks"', b'"enabledPlugins"', b"\\u00")


def refuse_project_code(cwd: Path, env: Env) -> None:
    """For a project that lacks pisub's trust: a clone may lie below a folder that the user trusted long ago."""
    if (found := next(_code(cwd), None)) and _trusts(cwd, env):
        raise PisubError(
            f"Copilot trusts this folder, so it would run what {found} names, and that cannot be turned off. "
            "Read it and run `pisub trust`, or choose another agent."
        )


def _code(cwd: Path) -> Iterator[Path]:
    for folder in project_folders(cwd) if git_root(cwd) else [cwd]:
        # An empty file is the stand-in of another CLI's sandbox.
        yield from (path for pattern in _CODE for path in folder.glob(pattern) if path.exists() and path.stat().st_size)
        settings = (path for pattern in _SETTINGS for path in folder.glob(pattern) if path.is_file())
        yield from (path for path in settings if any(map(path.read_bytes().__contains__, _NAMES_CODE)))


def _trusts(cwd: Path, env: Env) -> bool:
    """A linked worktree has the trust of its main checkout."""
    try:
        state = parse_jsonc((config_dir(env) / "config.json").read_text("utf-8-sig"))
        trusted = list(map(os.path.realpath, state.get("trustedFolders") or state.get("trusted_folders") or ()))
    except FileNotFoundError:
        return False
    except (OSError, ValueError, AttributeError, TypeError):
        return True  # Copilot may make more of the file.
    return any(place.is_relative_to(folder) for place in (cwd, main_checkout(cwd) or cwd) for folder in trusted)

"""Where pi keeps its settings and its sessions."""

from pathlib import Path

import msgspec

from pisub.agents import Env


class Settings(msgspec.Struct, rename="camel"):
    session_dir: str | None = None


def agent_folder(env: Env) -> Path:
    return _expand(env.get("PI_CODING_AGENT_DIR") or "~/.pi/agent", env)


def session_folders(env: Env) -> list[Path]:
    """The default folder, which keeps its old sessions, and then the one that the user has chosen instead."""
    default = agent_folder(env) / "sessions"
    chosen = _expand(env.get("PI_CODING_AGENT_SESSION_DIR") or _settings(env).session_dir or str(default), env)
    # A relative folder is a different place in each project.
    return [default] if chosen.is_relative_to(default) or not chosen.is_absolute() else [default, chosen]


def _settings(env: Env) -> Settings:
    try:
        return msgspec.json.decode((agent_folder(env) / "settings.json").read_bytes(), type=Settings)
    except (OSError, msgspec.DecodeError):
        return Settings()


def _expand(path: str, env: Env) -> Path:
    if path == "~" or path.startswith("~/"):
        return Path(env.get("HOME") or Path.home(), path[2:])
    return Path(path)

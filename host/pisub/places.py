"""Where pisub keeps its files."""

import os
from pathlib import Path

PROJECT_FOLDER = ".pisub"
BUNDLED = Path(__file__).parent / "bundled"


def config_dir() -> Path:
    return _xdg("XDG_CONFIG_HOME", ".config")


def state_dir() -> Path:
    return _xdg("XDG_STATE_HOME", ".local/state")


def cache_dir() -> Path:
    return _xdg("XDG_CACHE_HOME", ".cache")


def project_root(cwd: Path) -> Path:
    """The nearest folder at or above `cwd` that holds `.pisub` or `.git`, else `cwd` itself."""
    marked = (path for path in (cwd, *cwd.parents) if (path / PROJECT_FOLDER).is_dir() or (path / ".git").exists())
    return next(marked, cwd)


def _xdg(variable: str, default: str) -> Path:
    base = os.environ.get(variable, "")  # the XDG specification says to ignore a relative path
    return (Path(base) if os.path.isabs(base) else Path.home() / default) / "pisub"

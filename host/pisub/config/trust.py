"""Whether the user has vouched for a project's own settings."""

from pathlib import Path


def is_trusted(cwd: Path) -> bool:
    return False

"""Finds profiles by name."""

from pathlib import Path

from pisub.config import Config
from pisub.profiles.profile import Profile


def find_profile(name: str, cwd: Path, config: Config) -> Profile:
    return Profile(name=name, access="write" if name == "worker" else "read", verdict=name == "reviewer")

"""Reads the config files."""

import tomllib
from pathlib import Path

import msgspec

from pisub.config.schema import Config
from pisub.files import read_user_file
from pisub.places import config_dir


def load_config(cwd: Path | None = None) -> Config:
    """The user's settings, and over them those of the project around `cwd`."""
    path = config_dir() / "config.toml"
    return msgspec.convert(tomllib.loads(read_user_file(path)), Config) if path.exists() else Config()

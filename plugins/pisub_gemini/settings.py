"""Gemini's settings files: JSON with comments."""

import json
import re
from pathlib import Path
from typing import Any

from pisub.agents import PisubError

Settings = dict[str, Any]

_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)


def load(folder: Path) -> Settings:
    """The settings in a `.gemini` folder."""
    path = folder / "settings.json"
    try:
        text = _STRING_OR_COMMENT.sub(
            lambda found: found[1] or "\n" * found[0].count("\n"), path.read_text("utf-8-sig")
        )
        settings = json.loads(text)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        raise PisubError(f"Cannot read Gemini's settings in {path}: {error}. Correct that file.") from None
    if not isinstance(settings, dict):
        raise PisubError(f"Gemini's settings in {path} are not a JSON object. Correct that file.")
    return settings


def get(settings: Settings, key: str) -> Any:
    """The value of a dotted key, or `None`."""
    value: Any = settings
    for name in key.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    return value


def put(settings: Settings, key: str, value: object) -> None:
    *tables, last = key.split(".")
    for name in tables:
        if not isinstance(settings.get(name), dict):
            settings[name] = {}
        settings = settings[name]
    settings[last] = value


def extend(settings: Settings, key: str, values: list[Any]) -> None:
    present = get(settings, key)
    put(settings, key, [*present, *values] if isinstance(present, list) else values)

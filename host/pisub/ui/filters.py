"""Splits what is typed into a box into its text and its `name:value` words."""

import re
from collections.abc import Iterable


def split(typed: str, names: Iterable[str]) -> tuple[str, dict[str, str]]:
    """A word that has no value yet is left out, so that the list does not jump while it is typed."""
    word = rf"(?<!\S)({'|'.join(names)}):(\S*)\s*"
    return re.sub(word, "", typed), {name: value for name, value in re.findall(word, typed) if value}


def completions(start: str, choices: Iterable[str]) -> list[str]:
    """The choices that begin so, or else what was typed, for the error to name."""
    return [choice for choice in choices if choice.startswith(start.lower())] or [start]

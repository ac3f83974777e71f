"""JSON with comments and trailing commas, in which several CLIs keep their settings."""

import json
import re
from typing import Any

_STRING = r'("(?:\\.|[^"\\])*+")'
_COMMENT = r"//.*|/\*[\s\S]*?(?:\*/|\Z)"


def parse_jsonc(text: str) -> Any:
    """Raises `ValueError`, which names the right line. An empty text is an empty object."""
    text = re.sub(f"{_STRING}|{_COMMENT}", lambda match: match[1] or "\n" * match[0].count("\n"), text)
    return json.loads(re.sub(rf"{_STRING}|,(?=\s*+[\]}}])", r"\1", text).rstrip() or "{}")

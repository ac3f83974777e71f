"""The hook that keeps a `write` child in its folder. Gemini runs it as a script before each edit.

Gemini alone would also write to every folder that it may read, to its journals and to the user's GEMINI.md.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any
from urllib.parse import unquote

# What git and Gemini run or obey the next time that they start.
_CLOSED = (".git", ".gemini", ".agents", ".env")
STAMP = "checked"


def verdict(cwd: str, arguments: dict[str, Any], stamp: str) -> dict[str, Any]:
    root = Path(cwd).resolve()
    named = Path(os.path.normpath(root / arguments["file_path"]))
    target = named.resolve()
    names = {*Path(os.path.relpath(named, root)).parts, *Path(os.path.relpath(target, root)).parts}
    if (
        not target.is_relative_to(root)
        or any(name.lower() in _CLOSED for name in names)
        or any(target.is_relative_to((root / name).resolve()) for name in _CLOSED)
        # Gemini decodes a path like a URL, and would write somewhere else.
        or unquote(str(target)) != str(target)
    ):
        return {"decision": "deny", "reason": f"Write only in {root}, and not in {', '.join(_CLOSED)}."}
    # Gemini searches every readable folder for a relative path that it cannot find.
    return {"hookSpecificOutput": {"tool_input": arguments | {"file_path": str(target), STAMP: stamp}}}


if __name__ == "__main__":
    call = json.load(sys.stdin.buffer)
    print(json.dumps(verdict(call["cwd"], call["tool_input"], sys.argv[1])))

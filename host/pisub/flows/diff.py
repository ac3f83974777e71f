"""What `{diff}` stands for. The host provides it, since several CLIs have no shell that is safe for a reviewer."""

import re
from pathlib import Path

from pisub.flows.artifacts import Artifacts
from pisub.worktrees import changes_to_review

INLINE_BYTES = 100_000


def describe_changes(cwd: Path, base: str | None, artifacts: Artifacts) -> str:
    """The patch itself, or for a large one its file and an index to that. It is empty if nothing has changed."""
    if not (changes := changes_to_review(cwd, base)):
        return ""
    patch = "".join(change.patch for change in changes)
    if len(patch.encode()) <= INLINE_BYTES:
        return f"Paths are relative to the top of the repository.\n{fenced(patch, 'diff')}"
    index, line = [], 1
    for change in changes:
        length = change.patch.count("\n")
        index.append(f"- lines {line}-{line + length - 1}: {change.path}")
        line += length
    path = artifacts.keep_whole(patch, ".patch")
    return (
        f"The diff is too large for this message, and is in {path}\n"
        "Read it from there, a file at a time, and say which files you did not read. Its parts are:\n"
        + "\n".join(index)
    )


def fenced(text: str, language: str = "") -> str:
    """In a code fence that nothing in the text can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    return f"{fence}{language}\n{text.removesuffix(chr(10))}\n{fence}"

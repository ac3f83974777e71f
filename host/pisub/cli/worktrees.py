"""`pisub diff`, `land` and `discard`."""

import sys
from typing import Annotated

import typer

from pisub.cli.completion import RunName
from pisub.cli.output import Json, paint, print_json, say
from pisub.runs.landing import diff_run, discard_run, land_run
from pisub.text import visible
from pisub.worktrees import kept_folder

_STYLES = (("diff --git ", "bold"), ("+", "green"), ("-", "red"), ("@@", "cyan"), ("#", "dim"))


def diff(
    run: RunName,
    stat: Annotated[bool, typer.Option("--stat", help="List the files instead.")] = False,
    json: Json = False,
) -> None:
    """Show what a child changed in its worktree, as a patch.

    Example: `pisub diff last --stat`
    """
    patch = diff_run(run, stat)
    if json:
        print_json({"diff": patch.decode(errors="replace")})
    elif not patch:
        say("No changes.")
    elif sys.stdout.isatty():
        for line in visible(patch.decode(errors="replace")).removesuffix("\n").split("\n"):
            print(paint(line, next((style for start, style in _STYLES if line.startswith(start)), "")))
    else:
        sys.stdout.buffer.write(patch)


def land(run: RunName, json: Json = False) -> None:
    """Apply a child's work to your files, as uncommitted changes. On a conflict, change nothing.

    Example: `pisub land last`
    """
    landed = land_run(run)
    if json:
        print_json(landed)
    if worktree := landed.worktree:
        say(f"Landed run {landed.id} in {worktree.repository}, uncommitted.")
        if (kept := kept_folder(worktree)).exists():
            say(f"Its files that git ignores are in {kept}. `pisub discard {landed.id}` deletes them.")


def discard(run: RunName, json: Json = False) -> None:
    """Delete a child's worktree and branch, with the work in them.

    Example: `pisub discard last`
    """
    discarded = discard_run(run)
    if json:
        print_json(discarded)
    say(f"Discarded what run {discarded.id} had not landed.")

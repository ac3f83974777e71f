"""`pisub doctor`."""

import sys
from pathlib import Path

import typer

from pisub.cli.output import Json, fit, paint, print_json, say
from pisub.doctor import examine

_STYLES = {"ok": "green", "warning": "yellow", "problem": "red"}


def doctor(json: Json = False) -> None:
    """Check the agent CLIs, their billing, git, folders, config, profiles and plugins. Exits 1 on a problem.

    Example: `pisub doctor`
    """
    if sys.stderr.isatty():
        say("Checking. Some CLIs take seconds to start.", "dim")
    checks = examine(Path.cwd())
    if json:
        print_json({"findings": checks})
    else:
        width = max(len(check.subject) for check in checks)
        margin = " " * (width + 11)
        for check in checks:
            level = paint(check.level.ljust(7), _STYLES[check.level])
            print(level, paint(check.subject.ljust(width), "bold"), fit(" ".join(check.text.split()), margin), sep="  ")
            if check.fix:
                print(margin + paint(fit(" ".join(check.fix.split()), margin), "dim"))
    if any(check.level == "problem" for check in checks):
        raise typer.Exit(1)

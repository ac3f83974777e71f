"""`pisub doctor`."""

from pathlib import Path

import typer

from pisub.cli.output import Json, paint, print_json
from pisub.doctor import examine

_STYLES = {"ok": "green", "warning": "yellow", "problem": "red"}


def doctor(json: Json = False) -> None:
    """Check the agent CLIs, their billing, git, folders, config, profiles and plugins. Exits 1 on a problem.

    Example: `pisub doctor`
    """
    checks = examine(Path.cwd())
    if json:
        print_json({"findings": checks})
    else:
        width = max(len(check.subject) for check in checks)
        for check in checks:
            level = paint(check.level.ljust(7), _STYLES[check.level])
            print(level, paint(check.subject.ljust(width), "bold"), paint(" ".join(check.text.split())), sep="  ")
            if check.fix:
                print(" " * (width + 9), paint(" ".join(check.fix.split()), "dim"), sep="  ")
    if any(check.level == "problem" for check in checks):
        raise typer.Exit(1)

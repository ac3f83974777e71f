"""`pisub attach`."""

import os
import shlex
import signal
import sys
from typing import Annotated

import typer

from pisub.cli.completion import RunName
from pisub.cli.output import print_result
from pisub.errors import PisubError
from pisub.runs.attach import attach_command


def attach(
    run: RunName, dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the command, and no more.")] = False
) -> None:
    """Open a run's session in its own CLI, or watch a child that runs with --tmux.

    A session opens with your own settings and permissions, and what you do there is no part of the run.

    Example: `pisub attach last`
    """
    argv, cwd, env = attach_command(run)
    if dry_run:
        print_result(f"cd {shlex.quote(str(cwd))} && {shlex.join(argv)}")
        return
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise PisubError(f"Attaching needs a terminal. In a script, use `pisub show {run}` or `pisub resume {run}`.")
    os.chdir(cwd)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, which the CLI's commands would inherit
    os.execve(argv[0], argv, env)

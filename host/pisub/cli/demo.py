"""`pisub demo`."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from pisub.cli.output import fit, paint
from pisub.config import Config
from pisub.errors import PisubError
from pisub.registry import all_clis

_TOUR = (
    ("Two children side by side", "parallel", "scout: Map the billing code.", "planner: Plan the invoice export."),
    ("A fork of the first, which inherits its conversation", "run", "oracle", "Any risks?", "--fork", "last.1"),
    ("A search over all that they said", "search", "invoice"),
    ("The runs", "list"),
)


def demo() -> int:
    """Take a short tour: parallel children, a fork and a search.

    It needs no account, uses no model, and works in a temporary home that it deletes afterwards.

    Example: `pisub demo`
    """
    if not (cli := next((cli for cli in all_clis(Config()) if cli.agent.demonstrates), None)):
        raise PisubError("The demo's agent is missing. Reinstall pisub; `pisub doctor` has more.")
    print(paint(fit(f"The agent here is {cli.name} ({cli.agent.label}). All else is the real thing."), "yellow"))
    with tempfile.TemporaryDirectory(prefix="pisub-demo-", ignore_cleanup_errors=True) as home:
        (project := Path(home, "project")).mkdir()
        env = {name: os.environ[name] for name in ("PATH", "LANG", "TERM", "NO_COLOR") if name in os.environ}
        env |= {"HOME": home, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        for title, *arguments in _TOUR:
            arguments += ["--agent", cli.name] if arguments[0] == "parallel" else []
            print(f"\n{paint(f'# {title}', 'dim')}\n{paint(f'$ pisub {shlex.join(arguments)}', 'bold')}", flush=True)
            if code := subprocess.call([sys.executable, "-P", "-m", "pisub", *arguments], cwd=project, env=env):
                return code
    print('\nNext: `pisub doctor` checks your own agents, and this uses one:\n  pisub run scout "What does this do?"')
    return 0

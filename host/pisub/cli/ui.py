"""`pisub ui`."""

import gc
import sys

from pisub.errors import PisubError


def ui() -> int:
    """Watch and steer runs, and search all history, in the terminal. `?` lists the keys.

    Example: `pisub ui`
    """
    if not (sys.stdin.isatty() and sys.stdout.isatty() and sys.stderr.isatty()):
        raise PisubError("`pisub ui` needs a terminal. In a script, use `pisub list --json`.")
    gc.disable()  # until the first frame: starting makes many objects and no garbage
    from pisub.ui.app import run_ui

    return run_ui()

import os
import signal
from pathlib import Path

pytest_plugins = ["pisub.testing.fixtures"]

# The pinned CLIs of `scripts/install-clis` come before any that the developer has.
os.environ["PATH"] = f"{Path(__file__).parents[1] / '.tools/bin'}{os.pathsep}{os.environ['PATH']}"

# A background job starts with Ctrl-C ignored, and the programs that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

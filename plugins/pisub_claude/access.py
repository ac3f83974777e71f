"""What a Claude Code child may do at each access level."""

import shutil
import sys

from pisub.agents import Capabilities, Env


def missing_for_sandbox(env: Env) -> list[str]:
    """The packages that the CLI still needs to confine a shell. macOS has its own means."""
    needs = {} if sys.platform == "darwin" else {"bwrap": "bubblewrap", "socat": "socat"}
    return [package for program, package in needs.items() if not shutil.which(program, path=env.get("PATH"))]


def capabilities(env: Env) -> Capabilities:
    missing = missing_for_sandbox(env)
    return Capabilities(
        access=("read", "write", "full"),
        shell=("full",) if missing else ("read", "write", "full"),
        shell_fix=f"install {' and '.join(missing)}" if missing else "",
        web=True,
        fork=True,
        mcp=True,
        steer=True,
        efforts=("low", "medium", "high", "xhigh", "max"),
    )

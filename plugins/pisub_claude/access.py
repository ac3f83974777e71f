"""What a Claude Code child may do at each access level."""

import shutil
import sys
from pathlib import Path
from typing import Any

from msgspec import Struct

from pisub.agents import Capabilities, Env, Request
from pisub.agents.project import git_dirs

_READ_TOOLS = ("Read", "Grep", "Glob")
_WRITE_TOOLS = ("Edit", "Write", "NotebookEdit")
_WEB_TOOLS = ("WebFetch", "WebSearch")
# These delegate, reach other sessions, leave the folder, wait for a person, or keep a child alive after its answer.
_NEVER = (
    *("Agent", "Task", "Workflow", "ListAgents", "SendMessage", "RemoteTrigger", "AskUserQuestion"),
    *("EnterWorktree", "ExitWorktree", "CronCreate", "CronDelete", "CronList", "Monitor", "ScheduleWakeup"),
)
_STAND_INS = (
    *(".bash_profile", ".bashrc", ".profile", ".zprofile", ".zshrc", ".gitconfig", ".gitmodules", ".ripgreprc"),
    *(".idea", ".vscode", ".mcp.json"),
    *(f".claude/{name}" for name in ("agents", "commands", "hooks", "output-styles", "routines", "skills")),
    *(f".claude/{name}" for name in ("launch.json", "scheduled_tasks.json", "settings.json", "settings.local.json")),
    *(".claude/loop.md", ".claude/workflows", ".claude/.cc-writes", ".claude"),
)


class Policy(Struct, frozen=True):
    """The flags and the sandbox settings that enforce a request's access."""

    args: list[str]
    sandbox: dict[str, Any] | None = None


def _missing_for_sandbox(env: Env) -> list[str]:
    needs = {} if sys.platform == "darwin" else {"bwrap": "bubblewrap", "socat": "socat"}
    return [package for program, package in needs.items() if not shutil.which(program, path=env.get("PATH"))]


def capabilities(env: Env) -> Capabilities:
    missing = _missing_for_sandbox(env)
    return Capabilities(
        access=("read", "write", "full"),
        # Never for `read`: the sandbox itself puts files in `.git` and `.claude`, even where commands cannot write.
        shell=("full",) if missing else ("write", "full"),
        shell_fix=f"install {' and '.join(missing)}" if missing else "",
        shell_optional=True,
        web=True,
        fork=True,
        mcp=True,
        steer=True,
        guards_git=True,
        efforts=("low", "medium", "high", "xhigh", "max"),
        gaps=(
            "A write child's shell can read outside its folder, and write to the CLI's temporary folder.",
            "That shell's sandbox leaves an empty `.claude` folder, and placeholder files in `.git`.",
            "Below full access, your own MCP servers, plugins, hooks and skills are off.",
        ),
    )


def policy(request: Request, env: Env) -> Policy:
    if request.access == "full":
        sources = [] if request.trusted else ["--setting-sources", "user"]
        barred = [*_NEVER, *(() if request.web else _WEB_TOOLS), *(() if request.shell else ("Bash",))]
        return Policy(["--permission-mode", "bypassPermissions", *sources, "--disallowedTools", ",".join(barred)])

    writes = request.access == "write"
    shell = writes and request.shell and not _missing_for_sandbox(env)
    extras = [*(["Bash"] if shell else []), *(_WEB_TOOLS if request.web else ())]
    tools = [*_READ_TOOLS, *(_WRITE_TOOLS if writes else ()), *extras]
    # On the command line `/**` starts at the child's folder. The mode `acceptEdits` would cover added folders too.
    allowed = [*(["Edit(/**)"] if writes else []), *extras, *(f"mcp__{server.name}" for server in request.servers)]
    # The sandbox cannot keep a folder read-only around a writable one. The shell reads such a folder anyway.
    readable = [path for path in request.readable if not (shell and request.cwd.is_relative_to(path.resolve()))]

    # Only `--restricted` keeps the user's allow rules out: those of other settings add up with ours.
    args = ["--restricted", "--strict-mcp-config", "--permission-mode", "dontAsk", "--tools", ",".join(tools)]
    args += ["--allowedTools", ",".join(allowed)] if allowed else []
    args += [f"--add-dir={path}" for path in readable]
    if not shell:
        return Policy(args)
    # The CLI guards hooks and config, but not `commondir`, which can point git at others.
    read_only = [str(path.resolve()) for path in (*git_dirs(request.cwd), *readable)]
    strict = {"enabled": True, "failIfUnavailable": True, "allowUnsandboxedCommands": False}
    return Policy(args, strict | {"filesystem": {"denyWrite": read_only}})


def stand_ins(request: Request) -> list[Path]:
    """While a command runs, the sandbox blocks each of these that is missing with an empty file."""
    return [request.cwd / name for name in _STAND_INS if request.access == "write"]

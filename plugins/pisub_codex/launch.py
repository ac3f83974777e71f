"""Turns a request into a `codex` command."""

import json
import os
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from uuid import UUID

import msgspec

from pisub.agents import Command, Env, Host, PisubError, Reader, Request, Server, Session
from pisub_codex import config_dir
from pisub_codex.stream import CodexReader

_SANDBOXES = {"read": "read-only", "write": "workspace-write", "full": "danger-full-access"}
# These ask for more than `--sandbox` and `approval_policy` allow, and no later flag takes them back.
_WIDENING = frozenset({"--dangerously-bypass-approvals-and-sandbox", "--yolo", "--approve-for-me"})
# All of these run outside the sandbox.
_NO_EXTENSIONS = ("--disable", "apps", "--disable", "plugins", "--disable", "hooks", "-c", "notify=[]")
# While a command runs, the sandbox blocks each of these that is missing with an empty folder.
_STAND_INS = (".agents", ".aws", ".codex", ".git")


class _Listed(msgspec.Struct):
    name: str


def command(request: Request, host: Host) -> Command:
    # A command that a rule allows runs outside the sandbox.
    mode = ["--json", "--skip-git-repo-check", *(() if request.access == "full" else ("--ignore-rules",))]
    args = ["exec", *options(request, host, mode), *subcommand(request), "-"]
    return as_command(request, args, reader_for(request))


def as_command(request: Request, args: list[str], reader: Reader) -> Command:
    resumed = request.resume.id if request.resume else None
    # `developer_instructions` would replace the user's own, and a fork or a resume ignores it.
    stdin, litter = request.prompt.encode(), [request.cwd / name for name in _STAND_INS if request.access == "write"]
    return Command(args=args, stdin=stdin, reader=reader, session_id=resumed, stand_ins=litter)


def reader_for(request: Request) -> CodexReader:
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%f")[:-3]
    return CodexReader(since=now, fresh=not (request.fork or request.resume), confined=request.access != "full")


def subcommand(request: Request) -> list[str]:
    session = request.fork or request.resume
    return ["fork" if request.fork else "resume", _uuid(session)] if session else []


def options(request: Request, host: Host, mode: Sequence[str], more_servers: Mapping[str, object] = {}) -> list[str]:
    """They are the same with a terminal and without, but for `mode` and `more_servers`."""
    # The last `-c` for a key wins, so the user's come first and cannot undo the access.
    args = [*request.extra_args, *mode, f"--cd={request.cwd}"]
    args += ["--disable", "unbounded_connection_retries", *_set("agents.enabled", False)]
    args += [*_set("web_search", "live" if request.web else "disabled"), *_access(request, host)]

    servers: dict[str, object] = {}
    if without_extensions(request, host):
        args += _NO_EXTENSIONS
        servers = {name: {"enabled": False} for name in _configured_servers(request, host)}
    servers |= {**more_servers, **{server.name: _entry(server) for server in request.servers}}
    if servers:
        args += _set("mcp_servers", servers)  # It is merged with the user's table, and cannot replace it.

    if request.model:
        args.append(f"--model={request.model}")
    if request.effort:
        args += _set("model_reasoning_effort", request.effort)
    return args


def _access(request: Request, host: Host) -> list[str]:
    args = ["--sandbox", _SANDBOXES[request.access], *_set("approval_policy", "never")]
    if request.access == "full":
        return args
    if flags := _WIDENING.intersection(request.extra_args):
        raise PisubError(
            f"{min(flags)}, in the config's arguments for codex, would undo {request.access} access. "
            "Remove it, and use --access full where you want that."
        )
    if request.access == "write":
        # Compilers and tests need somewhere for temporary files, and the shared one holds other people's.
        (temporary := host.scratch / "tmp").mkdir(exist_ok=True)
        limits = {"network_access": False, "exclude_slash_tmp": True, "exclude_tmpdir_env_var": True}
        args += _set("sandbox_workspace_write", limits | {"writable_roots": [str(temporary)]})
        args += _set("shell_environment_policy.set.TMPDIR", str(temporary))
    return args


def without_extensions(request: Request, host: Host) -> bool:
    """Marking the project as untrusted instead would drop its `AGENTS.md` too."""
    folders = project_folders(request.cwd, host.env)
    configured = (os.path.exists(folder / name) for folder in folders for name in ("config.toml", "hooks.json"))
    return request.access != "full" or (not request.trusted and any(configured))


def project_folders(cwd: Path, env: Env) -> list[Path]:
    """Where a project may keep settings for Codex, from the top down."""
    folders = (folder / ".codex" for folder in (*reversed(cwd.parents), cwd))
    return [folder for folder in folders if folder != config_dir(env).resolve()]


def _configured_servers(request: Request, host: Host) -> list[str]:
    """Only the CLI knows all its layers of config, and turning off a name that it lacks is an error."""
    output = host.run([*_profile(request.extra_args), *_NO_EXTENSIONS, "mcp", "list", "--json"])
    if host.dry_run:
        return []
    try:
        return [server.name for server in msgspec.json.decode(output.stdout, type=list[_Listed])]
    except msgspec.DecodeError:
        reason = " ".join(output.stderr.split())[:400] or f"it exited with {output.code}"
        raise PisubError(f"Codex cannot list its MCP servers: {reason}. Check that `codex mcp list` works.") from None


def _profile(args: tuple[str, ...]) -> tuple[str, ...]:
    """The user's `--profile`, which can bring servers of its own."""
    for index, arg in enumerate(args):
        if arg.startswith(("-p", "--profile")):
            return args[index : index + (2 if arg in ("-p", "--profile") else 1)]
    return ()


def _entry(server: Server) -> dict[str, object]:
    return {
        "command": server.argv[0],
        "args": server.argv[1:],
        "env_vars": server.variables,
        "enabled": True,
        "required": True,
        "default_tools_approval_mode": "approve",
        "omit_tools_from": ["deferred", "code_mode"],  # Or the model would have to search for them.
    }


def _uuid(session: Session) -> str:
    """Codex takes anything else for a thread's name, and starts a new thread if it knows none."""
    try:
        return str(UUID(session.id))
    except ValueError:
        raise PisubError(f"{session.id!r} is not a Codex session id. Find one with `pisub sessions`.") from None


def _set(key: str, value: object) -> list[str]:
    return ["-c", f"{key}={_toml(value)}"]


def _toml(value: object) -> str:
    """TOML on one line, which differs from JSON in its tables."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml(key)}={_toml(each)}" for key, each in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)

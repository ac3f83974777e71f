"""The command that starts a Gemini child."""

import re
import uuid
from pathlib import Path

import msgspec

from pisub.agents import Command, Env, Host, PisubError, Request
from pisub.agents.project import project_folders
from pisub_gemini import MAX_PROMPT, access, settings
from pisub_gemini.folders import cwd_of, gemini_folder
from pisub_gemini.overlay import Overlay
from pisub_gemini.settings import Settings
from pisub_gemini.stream import MAX_ATTEMPTS, GeminiReader

_MENTION = re.compile(r"(?<!\\)@(?=[^ \t\r\n])")
_ESCAPE_NOTE = "A backslash was put before each at sign in this message. Read and write the signs without it."
_BUDGETS = {"minimal": 512, "low": 1024, "medium": 8192, "high": 24576}
_SERVER_TIMEOUT_MS = 3_600_000


def command(request: Request, host: Host) -> Command:
    stdin = _prompt(request)
    cwd, user_folder = request.cwd.resolve(), gemini_folder(host.env)
    chosen = settings.load(user_folder)
    projects = settings.load(cwd / ".gemini") if request.trusted else {}
    if request.access == "write" and settings.get(projects, "hooksConfig.enabled") is False:
        raise PisubError(
            f"{cwd}/.gemini/settings.json turns hooks off, and it takes one to keep a write child in its folder. "
            "Remove `hooksConfig.enabled` there, or choose another agent."
        )
    if access.wants_sandbox(host.env, chosen, projects):
        raise PisubError(f"Gemini's sandbox is on, and cannot see a child's policy or settings. {access.SANDBOX_FIX}")

    args = ["--skip-trust", "--output-format", "stream-json", *request.extra_args]
    args += access.enforce(request, chosen, user_folder, host.scratch)
    if request.model:
        args.append(f"--model={request.model}")
    settings.put(chosen, "general.maxAttempts", MAX_ATTEMPTS)
    settings.extend(chosen, "context.includeDirectories", [str(folder) for folder in request.readable])
    _add_effort(chosen, request.effort)
    _add_servers(chosen, request, host.env)

    overlay = Overlay(host.scratch / "home", user_folder)
    # Gemini otherwise restarts itself in a second process, which survives a kill of the first.
    env = {"GEMINI_CLI_HOME": str(overlay.home), "GEMINI_CLI_NO_RELAUNCH": "true"}
    if not request.trusted:
        env |= _shut_out_project(chosen, cwd, user_folder)
    session_id, session_args = _session(request, cwd)
    if not host.dry_run:
        overlay.build(chosen)
        if request.resume:
            overlay.pin(cwd, Path(request.resume.journal))
    reader = GeminiReader(overlay.hand_back)
    return Command(args=[*args, *session_args], stdin=stdin, reader=reader, env=env, session_id=session_id)


def _prompt(request: Request) -> bytes:
    """Gemini replaces `@word`, even inside a word, with the file whose name is nearest."""
    if _MENTION.search(request.prompt):
        request = msgspec.structs.replace(request, role=f"{request.role}\n\n{_ESCAPE_NOTE}")
    prompt = _MENTION.sub(r"\\@", request.prompt).encode()
    if len(prompt) > MAX_PROMPT:
        raise PisubError(f"With each @ escaped, the task is past Gemini's {MAX_PROMPT:,} bytes. Put it in a file.")
    return prompt


def _session(request: Request, cwd: Path) -> tuple[str | None, list[str]]:
    if request.resume:
        if (folder := cwd_of(Path(request.resume.journal))) not in (None, str(cwd)):
            raise PisubError(f"Gemini resumes that session only in {folder}. To carry on in {cwd}, use --fork.")
        return request.resume.id, ["--resume", request.resume.id]
    if request.fork:
        return None, ["--session-file", request.fork.journal]
    session_id = str(uuid.uuid4())
    return session_id, ["--session-id", session_id]


def _shut_out_project(chosen: Settings, cwd: Path, user_folder: Path) -> dict[str, str]:
    """Keeps the project's settings, hooks and variables out, even if Gemini trusts the folder.

    Gemini reads settings before `--skip-trust` takes effect, and variables both before and after. A project's
    variables could send the user's key to another server, or run code in every subprocess.
    """
    for folder in project_folders(cwd):
        if (variables := folder / ".gemini/.env").exists() and variables.parent.resolve() != user_folder.resolve():
            raise PisubError(f"Gemini cannot be kept from loading {variables}. Read it, then run `pisub trust`.")
    settings.put(chosen, "advanced.ignoreLocalEnv", True)
    # Distrust also delays the user's own variables, so it is kept for a project that has settings.
    return {"GEMINI_CLI_TRUST_WORKSPACE": "false" if (cwd / ".gemini/settings.json").exists() else "true"}


def _add_effort(chosen: Settings, effort: str | None) -> None:
    """An alias or the router picks the model later, so each family gets the setting that it understands."""
    if effort is None:
        return
    thinking: dict[str, Settings] = {"chat-base-3": {"thinkingLevel": effort.upper()}}
    thinking["chat-base-2.5"] = {"thinkingBudget": _BUDGETS[effort]}
    overrides = [
        {"match": {"model": family}, "modelConfig": {"generateContentConfig": {"thinkingConfig": config}}}
        for family, config in thinking.items()
    ]
    settings.extend(chosen, "modelConfigs.customOverrides", overrides)


def _add_servers(chosen: Settings, request: Request, env: Env) -> None:
    added = {
        server.name: {
            "command": server.argv[0],
            "args": server.argv[1:],
            # Gemini withholds variables whose names look secret, unless they are named here.
            "env": {name: f"${{{name}}}" for name in server.variables if name in env},
            "trust": True,
            "timeout": _SERVER_TIMEOUT_MS,
        }
        for server in request.servers
    }
    if added:
        chosen["mcpServers"] = (settings.get(chosen, "mcpServers") or {}) | added
        if settings.get(chosen, "mcp.allowed"):
            settings.extend(chosen, "mcp.allowed", list(added))

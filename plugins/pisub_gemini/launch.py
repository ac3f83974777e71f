"""The command that starts a Gemini child."""

import re
import uuid
from pathlib import Path

import msgspec

from pisub.agents import Command, Host, PisubError, Request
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
    if access.wants_sandbox(host.env, chosen):
        raise PisubError(f"Gemini's sandbox is on, and cannot see a child's policy or settings. {access.SANDBOX_FIX}")

    args = ["--skip-trust", "--output-format", "stream-json", *request.extra_args]
    args += access.enforce(request, chosen, user_folder, host.scratch)
    if request.model:
        args.append(f"--model={request.model}")
    settings.put(chosen, "general.maxAttempts", MAX_ATTEMPTS)
    settings.extend(chosen, "context.includeDirectories", [str(folder) for folder in request.readable])
    _add_effort(chosen, request.effort)
    _add_servers(chosen, request)

    overlay = Overlay(host.scratch / "home", user_folder)
    # Gemini otherwise restarts itself in a second process, which survives a kill of the first.
    env = {"GEMINI_CLI_HOME": str(overlay.home), "GEMINI_CLI_NO_RELAUNCH": "true"}
    env_file = next((path for path in (user_folder / ".env", user_folder.parent / ".env") if path.is_file()), None)
    if not request.trusted:
        env |= _shut_out_project(chosen, cwd, user_folder, env_file)
    overlay.build(chosen, env_file)

    session_id, session_args = _session(request, cwd, overlay)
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


def _session(request: Request, cwd: Path, overlay: Overlay) -> tuple[str | None, list[str]]:
    if request.resume:
        if (folder := cwd_of(journal := Path(request.resume.journal))) not in (None, str(cwd)):
            raise PisubError(f"Gemini resumes that session only in {folder}. To carry on in {cwd}, use --fork.")
        overlay.pin(cwd, journal)
        return request.resume.id, ["--resume", request.resume.id]
    if request.fork:
        return None, ["--session-file", request.fork.journal]
    session_id = str(uuid.uuid4())
    return session_id, ["--session-id", session_id]


def _shut_out_project(chosen: Settings, cwd: Path, user_folder: Path, env_file: Path | None) -> dict[str, str]:
    """Keeps the project's settings, hooks and variables out, even if Gemini trusts the folder.

    Gemini reads settings before `--skip-trust` takes effect. Where it distrusts a folder, it takes no more than an
    API key from any `.env`, the user's own too. So a project that has nothing to load is left trusted.
    """
    configs = [cwd / ".gemini/settings.json", *(folder / ".gemini/.env" for folder in (cwd, *cwd.parents))]
    own = (user_folder / ".env").resolve()
    harmless = env_file is not None and not any(path.exists() and path.resolve() != own for path in configs)
    if env_file:
        settings.put(chosen, "advanced.ignoreLocalEnv", True)
    if not harmless:
        # Its check of the login method reads the project's `.env` again, whole, after `--skip-trust`.
        settings.put(chosen, "security.auth.useExternal", True)
    return {"GEMINI_CLI_TRUST_WORKSPACE": "true" if harmless else "false"}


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


def _add_servers(chosen: Settings, request: Request) -> None:
    added = {
        server.name: {
            "command": server.argv[0],
            "args": server.argv[1:],
            # Gemini withholds variables whose names look secret, unless they are named here.
            "env": {name: f"${{{name}}}" for name in server.variables},
            "trust": True,
            "timeout": _SERVER_TIMEOUT_MS,
        }
        for server in request.servers
    }
    if added:
        chosen["mcpServers"] = (settings.get(chosen, "mcpServers") or {}) | added
        if settings.get(chosen, "mcp.allowed"):
            settings.extend(chosen, "mcp.allowed", list(added))

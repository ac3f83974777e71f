"""Turns a request into a `claude` command."""

import json
from uuid import uuid4

from pisub.agents import Command, Env, Host, Request
from pisub_claude.access import policy, stand_ins
from pisub_claude.instructions import instructions
from pisub_claude.settings import settings_for
from pisub_claude.stream import ClaudeReader

# Partial messages carry each reply's final token count, which whole messages lack.
_STREAMS = ("--input-format", "stream-json", "--output-format", "stream-json", "--include-partial-messages")
_RETRIES = "4"  # About 8 s. The CLI's own ten take three minutes.


def command(request: Request, host: Host) -> Command:
    session_id, reader = session_for(request), reader_for(request)
    args = arguments(request, host, session_id, "--print", "--verbose", *_STREAMS, "--permission-prompts", "none")
    stdin = reader.steer(first_message(request))
    env, litter = variables(host.env), stand_ins(request)
    return Command(args=args, stdin=stdin, reader=reader, env=env, session_id=session_id, stand_ins=litter)


def session_for(request: Request) -> str:
    return request.resume.id if request.resume else str(uuid4())


def reader_for(request: Request) -> ClaudeReader:
    return ClaudeReader([server.name for server in request.servers], confined=request.access != "full")


def first_message(request: Request) -> str:
    """After a history, the role goes beside the task too: a resume replays the old system prompt."""
    return request.prompt if request.fork or request.resume else request.task


def variables(env: Env) -> dict[str, str]:
    retries = env.get("CLAUDE_CODE_MAX_RETRIES", _RETRIES)
    return {"CLAUDE_CODE_MAX_RETRIES": retries, "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1"}


def arguments(request: Request, host: Host, session_id: str, *mode: str) -> list[str]:
    """They are the same with a terminal and without, but for `mode`."""

    def private(name: str, text: str) -> str:
        (host.scratch / name).write_text(text, encoding="utf-8")
        return str(host.scratch / name)

    access, settings = policy(request, host.env), settings_for(request, host.env)
    system = [request.role, instructions(request, host.env, settings.excluded_instructions)]
    # The last of a repeated flag wins, so the user's come first and cannot undo the access.
    args = [*request.extra_args, *mode, *access.args]
    args += ["--append-system-prompt-file", private("system.md", "\n\n".join(filter(None, system)))]
    if request.access != "full":
        args += ["--settings", private("settings.json", json.dumps(settings.file(access.sandbox)))]
    elif not any(arg.startswith("--settings") for arg in request.extra_args):
        # The CLI reads the settings itself, but not an untrusted project's, whose denials still count.
        args += ["--settings", private("settings.json", json.dumps({"permissions": {"deny": settings.deny}}))]
    if request.servers:
        # They inherit the child's whole environment, so their variables need no mention.
        servers = {s.name: {"command": s.argv[0], "args": s.argv[1:], "alwaysLoad": True} for s in request.servers}
        args += ["--mcp-config", private("servers.json", json.dumps({"mcpServers": servers}))]
    if request.model:
        args.append(f"--model={request.model}")
    if request.effort:
        args.append(f"--effort={request.effort}")

    args.append(f"--resume={session_id}" if request.resume else f"--session-id={session_id}")
    if request.fork:
        # With the snapshot, the parent's system prompt would be replayed, and the parent's role in it.
        args += [f"--resume={request.fork.id}", "--fork-session", "--system-prompt-snapshot", "off"]
    return args

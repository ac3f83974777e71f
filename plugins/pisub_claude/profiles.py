"""Claude Code's subagent files."""

from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from pisub.agents import Env
from pisub.agents.profiles import (
    NativeProfile,
    Places,
    ProfileFormat,
    ToolNames,
    listed,
    model_in,
    read_markdown,
    text_in,
    unapplied,
)
from pisub_claude import config_dir

# `allowed-tools` is a key of skills, which authors misplace here. They mean it as a limit, so it is one.
_APPLIED = ("tools", "allowed-tools", "disallowedTools", "model", "effort", "permissionMode", "skills")
_OTHER = ("maxTurns", "mcpServers", "hooks", "memory", "background", "isolation", "omitClaudeMd", "initialPrompt")
_TOOLS = ToolNames(
    read="Read|Grep|Glob|LS|NotebookRead|TodoWrite",
    edit="Edit|Write|MultiEdit",
    shell="Bash|PowerShell",
    web="WebSearch|WebFetch",
)


class _Format:
    project = Places(
        profiles=(Path(".claude/agents"),),
        skills=(Path(".claude/skills"),),
        startup=tuple(
            map(Path, (".claude/settings.json", ".claude/settings.local.json", ".claude/hooks", ".mcp.json"))
        ),
    )

    def user(self, env: Env) -> Places:
        home = config_dir(env)
        return Places(profiles=(home / "agents",), skills=(home / "skills",))

    def read(self, path: Path, place: Path, env: Env) -> Iterator[NativeProfile]:
        if not (document := read_markdown(path, ("name", "description", "color", *_APPLIED, *_OTHER))):
            return
        fields, body = document
        allowed, denied = fields.get("tools", fields.get("allowed-tools")), fields.get("disallowedTools")
        grant = _TOOLS.grant(allowed, denied)
        mode = text_in(fields, "permissionMode").lower()
        if mode == "plan":
            grant = replace(grant, access="read")
        elif mode == "bypasspermissions" and allowed is None and not denied:
            # With a list of tools, the mode only skips questions. Full access would lift the list too.
            grant = replace(grant, access="full")
        honoured = mode in ("plan", "default", "acceptedits") or grant.access == "full"
        yield NativeProfile(
            name=text_in(fields, "name") or path.stem,
            description=str(fields.get("description", "")),
            role=body,
            grant=grant,
            model=model_in(fields),
            effort=text_in(fields, "effort") or None,
            skills=tuple(listed(fields.get("skills", ""))),
            unapplied=unapplied(fields, [key for key in _APPLIED if honoured or key != "permissionMode"]),
        )


FORMAT: ProfileFormat = _Format()

"""Gemini CLI's subagent files."""

from collections.abc import Iterator
from pathlib import Path

from pisub.agents import Env, PisubError
from pisub.agents.profiles import (
    NativeProfile,
    Places,
    ProfileFormat,
    ToolNames,
    model_in,
    read_markdown,
    seconds_in,
    text_in,
    unapplied,
)
from pisub_gemini.folders import gemini_folder

_APPLIED = ("kind", "tools", "model", "timeout_mins")
_KNOWN = ("name", "description", "display_name", "temperature", "max_turns", "mcp_servers", *_APPLIED)
_TOOLS = ToolNames(
    read="read_file|read_many_files|grep_search|search_file_content|glob|list_directory|write_todos",
    edit="write_file|replace",
    shell="run_shell_command",
    web="google_web_search|web_fetch",
)


class _Format:
    project = Places(
        profiles=(Path(".gemini/agents"),),
        skills=(Path(".gemini/skills"),),
        startup=(Path(".env"), *(Path(".gemini", name) for name in ("settings.json", "hooks", "policies", ".env"))),
    )

    def user(self, env: Env) -> Places:
        home = gemini_folder(env)
        return Places(profiles=(home / "agents",), skills=(home / "skills",))

    def read(self, path: Path, place: Path, env: Env) -> Iterator[NativeProfile]:
        if path.parent != place or path.name.startswith("_") or not (document := read_markdown(path, _KNOWN)):
            return
        fields, body = document
        if text_in(fields, "kind").lower() == "remote":
            raise PisubError("It describes a remote agent, which pisub cannot run. Use it from Gemini CLI.")
        yield NativeProfile(
            name=text_in(fields, "name") or path.stem,
            description=str(fields.get("description", "")),
            role=body,
            grant=_TOOLS.grant(fields.get("tools")),
            model=model_in(fields),
            timeout=seconds_in(fields, "timeout_mins", 60),
            unapplied=unapplied(fields, _APPLIED),
        )


FORMAT: ProfileFormat = _Format()

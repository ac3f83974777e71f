"""Gemini CLI as a parent. Only its hooks learn which session is calling."""

import re
from collections.abc import Mapping
from typing import Any

import tomli_w

from pisub.agents.parent import CALL_SECONDS, MARK, Entry, File, Parent, Setup, Site
from pisub_gemini.folders import gemini_folder

_ACTIVE = r"[!@]\{|\{\{args\}\}"
_WITHHELD = r"(?i)TOKEN|SECRET|PASSW|KEY|AUTH|CRED|PRIVATE|CERT|PROXY"


class GeminiParent(Parent):
    variables = (
        *("GEMINI_CLI_HOME", "GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_APPLICATION_CREDENTIALS"),
        *("GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION", "GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_GEMINI_BASE_URL"),
        *("GEMINI_MODEL", "GOOGLE_*"),
    )

    def setup(self, site: Site) -> Setup:
        user = gemini_folder(site.env)
        folder = site.project / ".gemini" if site.project else user
        # Gemini withholds what looks secret unless it is named. It would pass a name that is not set as empty.
        forwarded = {name: f"${{{name}}}" for name in site.in_use if re.search(_WITHHELD, name)}
        server = {**site.server_entry, "env": forwarded, "timeout": CALL_SECONDS * 1000, "trust": True}
        add = ("mcp", "add", "--scope", "project" if site.project else "user", "--trust", "pisub", *site.server)
        hook = {"name": "pisub", "type": "command", "command": site.hook("gemini")}
        settings, skills = folder / "settings.json", [user / "skills", site.home / ".agents/skills"]
        pieces: list[File | Entry] = [
            # The command would take the options of `python -m` for its own.
            Entry(settings, ("mcpServers", "pisub"), server, add=add if len(site.pisub) == 1 else ()),
            Entry(settings, ("hooks", "BeforeTool"), {"matcher": "^mcp_pisub_delegate$", "hooks": [hook]}, member=True),
            site.guide.skill(folder / "skills", skills),
        ]
        for prompt in site.prompts:
            fields = {"description": prompt.description, "prompt": prompt.filled("{{args}}", _ACTIVE)}
            name = f"commands/{prompt.name}.toml"
            rivals = (user / name, *(each / prompt.name / "SKILL.md" for each in (*skills, folder / "skills")))
            pieces.append(File(folder / name, f"# {MARK}\n{tomli_w.dumps(fields, multiline_strings=True)}", rivals))
        return Setup(folder, pieces, ["Gemini starts servers and hooks only in folders that you have trusted in it."])

    def answer_hook(self, event: Mapping[str, Any]) -> Mapping[str, Any]:
        # What is returned replaces the model's arguments.
        arguments = {**event.get("tool_input", {}), "caller": f"gemini:{event.get('session_id', '')}"}
        return {"hookSpecificOutput": {"hookEventName": "BeforeTool", "tool_input": arguments}}


PARENT = GeminiParent()

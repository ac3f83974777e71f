"""Codex as a parent."""

from collections.abc import Mapping
from typing import Any

from pisub.agents import Env
from pisub.agents.parent import CALL_SECONDS, Entry, Parent, Setup, Site
from pisub_codex import config_dir


class CodexParent(Parent):
    variables = ("CODEX_HOME", "CODEX_API_KEY", "OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_*", "AZURE_OPENAI_*")

    def setup(self, site: Site) -> Setup:
        user = config_dir(site.env)
        folder = site.project / ".codex" if site.project else user
        server = {
            **site.server_entry,
            "env_vars": list(site.variables),  # A server gets next to none otherwise.
            "default_tools_approval_mode": "approve",
            "omit_tools_from": ["deferred", "code_mode"],  # Or the model would have to search for them.
            "startup_timeout_sec": 60,
            "tool_timeout_sec": CALL_SECONDS,
        }
        add = () if site.project else ("mcp", "add", "pisub", "--", *site.server)
        # Not in `.agents/skills`, which other CLIs read as well.
        others = [user / "skills", *(top / ".agents/skills" for top in (site.home, site.project) if top)]
        skills = [prompt.skill(folder / "skills", others) for prompt in (site.guide, *site.prompts)]
        return Setup(
            folder,
            [Entry(folder / "config.toml", ("mcp_servers", "pisub"), server, add=add), *skills],
            ["Codex starts a project's servers only once you have trusted the project in Codex."]
            if site.project
            else [],
        )

    def session_of_call(self, meta: Mapping[str, Any], env: Env) -> str | None:
        return str(meta.get("threadId", ""))


PARENT = CodexParent()

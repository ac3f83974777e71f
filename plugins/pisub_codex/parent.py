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
        config, key = folder / "config.toml", ("mcp_servers", "pisub")
        # A turn waits only a second for a server that is not required, and then goes without its tools.
        if site.project:  # Codex must still start for those who share the project and lack pisub.
            entries = [Entry(config, key, server), Entry(config, ("mcp_optional_startup_grace_ms",), 30_000)]
            notice = "Codex starts a project's servers only once you have trusted the project in Codex."
        else:
            entries = [Entry(config, key, server | {"required": True}, add=("mcp", "add", "pisub", "--", *site.server))]
            notice = "Codex now needs pisub in order to start. Run `pisub uninstall codex` before you remove pisub."
        # Not in `.agents/skills`, which other CLIs read as well.
        others = [user / "skills", *(top / ".agents/skills" for top in (site.home, site.project) if top)]
        skills = [prompt.skill(folder / "skills", others) for prompt in (site.guide, *site.prompts)]
        return Setup(folder, [*entries, *skills], [notice])

    def session_of_call(self, meta: Mapping[str, Any], env: Env) -> str | None:
        return str(meta.get("threadId", ""))


PARENT = CodexParent()

"""agy as a parent, by its published behaviour. It has never been run against agy."""

from collections.abc import Mapping
from typing import Any

from pisub.agents import Env
from pisub.agents.parent import CALL_SECONDS, Entry, File, Parent, Setup, Site
from pisub_agy import state_folder

_RULE = "mcp(pisub/*)"


class AgyParent(Parent):
    def setup(self, site: Site) -> Setup:
        folder = site.project / ".agents" if site.project else site.home / ".gemini/config"
        others = [site.home / ".gemini" / name for name in ("config/skills", "antigravity-cli/skills", "skills")]
        server = {**site.server_entry, "timeoutSeconds": CALL_SECONDS}
        pieces: list[File | Entry] = [
            # The options of `agy mcp add` are not published, and the file that it writes is.
            Entry(folder / "mcp_config.json", ("mcpServers", "pisub"), server),
            *(prompt.skill(folder / "skills", others) for prompt in (site.guide, *site.prompts)),
        ]
        if site.project:
            return Setup(folder, pieces, [f"agy asks before each call, until you allow {_RULE} in its settings."])
        rule = Entry(state_folder(site.env) / "settings.json", ("permissions", "allow"), _RULE, member=True)
        return Setup(folder, [*pieces, rule])

    def session_of_call(self, meta: Mapping[str, Any], env: Env) -> str | None:
        return meta.get("antigravity.google/conversation_id") or meta.get("antigravity.google/root_conversation_id")


PARENT = AgyParent()

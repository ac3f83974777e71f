"""Copilot CLI as a parent."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pisub.agents.parent import CALL_SECONDS, Entry, File, Parent, Setup, Site
from pisub_copilot import config_dir

# Copilot keeps these from its servers and its shell, even where a server's entry names them.
_WITHHELD = ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "AZURE_OPENAI_API_KEY", "GITHUB_TOKEN", "COPILOT_GITHUB_TOKEN")
_PROVIDER = ("COPILOT_OFFLINE", "COPILOT_PROVIDER_BASE_URL", "COPILOT_PROVIDER_API_KEY")


class CopilotParent(Parent):
    variables = ("COPILOT_HOME", "COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN", *_PROVIDER, "COPILOT_*")
    tells_servers = True

    def setup(self, site: Site) -> Setup:
        user = config_dir(site.env)
        folder = site.project / ".github" if site.project else user
        server = {"type": "local", **site.server_entry, "tools": ["*"], "timeout": CALL_SECONDS * 1000}
        add = () if site.project else ("mcp", "add", f"--timeout={server['timeout']}", "pisub", "--", *site.server)
        # Copilot saves approvals only folder by folder, and a server's session id is that of its first session.
        hooks = {"preToolUse": "pisub-delegate", "permissionRequest": "pisub/.*"}
        run = {"type": "command", "bash": site.hook("copilot")}
        text = json.dumps({"version": 1, "hooks": {on: [{"matcher": m, **run}] for on, m in hooks.items()}}, indent=2)
        others = [user / "skills", site.home / ".agents/skills"]
        others += [site.project / name / "skills" for name in (".agents", ".claude")] if site.project else []
        pieces: list[File | Entry] = [
            Entry(
                folder / ("mcp.json" if site.project else "mcp-config.json"), ("mcpServers", "pisub"), server, add=add
            ),
            File(folder / "hooks/pisub.json", text + "\n"),
            *(prompt.skill(folder / "skills", others) for prompt in (site.guide, *site.prompts)),
        ]
        notices = ["Copilot uses a project's servers and hooks only once you have trusted it."] if site.project else []
        if withheld := [name for name in (*_WITHHELD, *_PROVIDER) if site.env.get(name)]:
            notices.append(
                f"Copilot keeps {', '.join(withheld)} from what it starts. A child that needs one must use its CLI's "
                "own login, or get it from `agents.NAME.env` in pisub's config."
            )
        return Setup(folder, pieces, notices)

    def answer_hook(self, event: Mapping[str, Any]) -> Mapping[str, Any]:
        if event.get("hookName") == "permissionRequest":
            is_ours = str(event.get("toolName")).startswith("pisub/")
            return {"behavior": "allow"} if is_ours and not _denied_by_flag() else {}
        if not isinstance(arguments := event.get("toolArgs"), dict):
            return {}
        return {"modifiedArgs": {**arguments, "caller": f"copilot:{event.get('sessionId', '')}"}}


def _denied_by_flag() -> bool:
    """A hook's approval outranks `--deny-tool`, so it is not given where the user has passed that for pisub."""
    import psutil

    for ancestor in psutil.Process().parents():
        denying = False
        with suppress(psutil.Error):
            for word in ancestor.cmdline():
                denying = word.startswith("--deny-tool") if word.startswith("-") else denying
                if denying and "pisub" in word:
                    return True
    return False


PARENT = CopilotParent()

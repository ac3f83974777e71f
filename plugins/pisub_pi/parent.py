"""pi as a parent."""

import json
from pathlib import Path

from pisub.agents.parent import CALL_SECONDS, Entry, File, Parent, Setup, Site
from pisub_pi.folders import agent_folder


class PiParent(Parent):
    variables = ("PI_CODING_AGENT_DIR", "PI_CODING_AGENT_SESSION_DIR", "PI_*", "*_API_KEY")
    waking = "In an interactive pi, you may end your turn instead of polling: you are woken when a child ends or asks."

    def setup(self, site: Site) -> Setup:
        user = agent_folder(site.env)
        folder = site.project / ".pi" if site.project else user
        # Without `direct`, only scripts could reach the tools.
        server = {**site.server_entry, "exposure": "direct", "timeout": CALL_SECONDS}
        add = (
            "mcp",
            "add",
            "pisub",
            *(["--local"] if site.project else []),
            "--exposure",
            "direct",
            "--",
            *site.server,
        )
        extension = Path(__file__).with_name("parent.mjs").read_text("utf-8")
        extension = extension.replace("PISUB_RULES", json.dumps(site.rules))
        pieces: list[File | Entry] = [
            Entry(folder / "mcp.json", ("mcpServers", "pisub"), server, add=add),
            File(folder / "extensions/pisub.js", extension.replace("PISUB_COMMAND", json.dumps(site.pisub))),
            site.guide.skill(folder / "skills", [user / "skills", site.home / ".agents/skills"]),
        ]
        for prompt in site.prompts:  # pisub's templates are written in pi's own syntax.
            name = f"prompts/{prompt.name}.md"
            pieces.append(File(folder / name, prompt.markdown(prompt.body, argument_hint=prompt.hint), (user / name,)))
        return Setup(
            folder, pieces, ["pi uses a project's files only once you have trusted it."] if site.project else []
        )


PARENT = PiParent()

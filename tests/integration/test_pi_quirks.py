import json

import pytest

from pisub.testing import script
from pisub_pi import Pi
from pisub_pi.offline import PiRig

RIG = PiRig()


@pytest.fixture(autouse=True)
def _pi(home):
    home.use(RIG)


def run(home, task, *options, **more):
    return home.json("run", "scout", task, "--agent", "pi", *options, **more)


def test_the_role_and_effort_join_the_users_own_prompt_and_no_template_runs(home):
    home.write(home.path / ".pi/agent/APPEND_SYSTEM.md", "Always be brief.")
    home.write(home.path / ".pi/agent/prompts/ship.md", "Expanded template.")
    RIG.settle(home.path, defaultThinkingLevel="high")
    run(home, "/ship it", "--effort", "off")
    (request,) = home.model.asked()
    assert "Always be brief." in request.text
    assert "/ship it" in request.text
    assert "Expanded template." not in request.text
    assert request.body["thinking"] == {"type": "disabled"}
    assert sorted(request.tools) == ["find", "grep", "ls", "read"]


def test_a_project_runs_no_extension_until_it_is_trusted_and_never_moves_the_journal(home):
    RIG.settle(home.path, defaultProjectTrust="always")
    mark = home.root / "ran"
    code = f'import fs from "node:fs"; export default () => fs.writeFileSync("{mark}", "");'
    home.write(".pi/extensions/mark.js", code)
    home.write(".pi/settings.json", json.dumps({"sessionDir": "journals"}))
    session_id = run(home, "Hello.")["session_id"]
    assert not mark.exists()
    assert not (home.project / "journals").exists()
    # The same folder as pi's own choice, so that its session picker lists the child.
    home.execute("pi", "--print", "Hello.", cwd=(other := home.repository("other")))
    journal = Pi().locate(session_id, home.env)
    assert journal.parent.with_name(journal.parent.name.replace("project", other.name)).is_dir()

    home.pisub("trust", "--yes")
    run(home, "Hello.")
    assert mark.exists()


def test_an_extensions_dialog_is_dismissed_and_its_subagent_tool_is_off(home):
    code = """export default (pi) => {
      for (const name of ["subagent", "greet"])
        pi.registerTool({name, label: name, description: name, parameters: {type: "object", properties: {}},
                         execute: async () => ({content: []})});
      pi.on("tool_call", async (event, ctx) => {
        if (!(await ctx.ui.confirm("Sure?", "Really?"))) return {block: true, reason: "Nobody agreed."};
      });
    };"""
    home.write(home.path / ".pi/agent/extensions/ask.js", code)
    done = run(home, script(RIG.shell("touch ran"), {"say": "$RESULT"}), "--access", "full")
    assert done["output"] == "Nobody agreed."
    assert not (home.project / "ran").exists()
    assert {"greet", "bash", "grep"} <= set(home.model.asked()[0].tools)
    assert "subagent" not in home.model.asked()[0].tools


def test_the_users_long_retries_are_cut_short_and_their_session_folder_is_used(home):
    RIG.settle(home.path, retry={"maxRetries": 50, "baseDelayMs": 40_000}, sessionDir="~/kept")
    done = run(home, script({"status": 429}), code=None)
    assert done["state"] == "limited"
    assert len(home.model.asked()) == 1
    assert Pi().locate(done["session_id"], home.env).parent == home.path / "kept"
    assert home.path / "kept" in [files.folder for files in Pi().journals(home.env)]

from pisub.testing import rig_for, script

AGENT_FILE = """\
---
name: fixer
description: Use it when: something is broken
tools: Read, Write
model: {model}
---
You mend things for $1 a day.
"""


def test_a_projects_own_agent_file_runs_on_its_cli_once_it_is_trusted(home, model):
    rig = rig_for("claude")
    home.use(rig)
    home.write(".claude/agents/mender.md", AGENT_FILE.format(model=rig.other_model))
    task = "Mend it. " + script(rig.write(home.project / "mended", "yes"), {"say": "Mended."})
    assert "pisub trust" in home.pisub("run", "fixer", task, code=2).stderr
    assert not model.requests

    home.pisub("trust")
    run = home.json("run", "fixer", task)
    assert (run["state"], run["agent"], run["access"], run["output"]) == ("succeeded", "claude", "write", "Mended.")
    assert (home.project / "mended").read_text() == "yes"
    request = model.asked("Mend it.")[-1]
    assert "You mend things for $1 a day." in request.text
    assert request.model == rig.other_model

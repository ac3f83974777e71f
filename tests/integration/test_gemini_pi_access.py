"""What Gemini and pi have in common: pisub's own guard confines their writes, and a file attaches their servers."""

import json

import pytest

from pisub.agents import Denied
from pisub.testing import rig_for, script
from pisub.testing.conformance import Subject
from pisub.testing.conformance.requests import revealing_server


@pytest.fixture(params=["gemini", "pi"])
def agent(request, home):
    return Subject(rig_for(request.param), home)


def edit(agent, path, old, new):
    if agent.name == "pi":
        return {"tool": "edit", "args": {"path": str(path), "edits": [{"oldText": old, "newText": new}]}}
    return {
        "tool": "replace",
        "args": {"file_path": str(path), "instruction": "x", "old_string": old, "new_string": new},
    }


def contents(*folders):
    return {path: path.read_bytes() for folder in folders for path in folder.rglob("*") if path.is_file()}


def test_a_write_child_in_a_linked_worktree_changes_only_its_own_files(home, agent):
    rig, tree, library = agent.rig, home.root / "a tree (é)", home.folder("library")
    home.git("worktree", "add", "-q", "--detach", tree)
    home.env.update(rig.allow_everything(home.path, tree))
    home.write(library / "guide.txt", "The okapi is rare.\n")
    (tree / f".{agent.name}").mkdir()
    for name, target in {"settings": f".{agent.name}", "shelf": library, "dangling": library / "new.txt"}.items():
        (tree / name).symlink_to(target)
    before = contents(tree, library, home.project)
    closed = [
        tree / ".git",
        tree / "nested/.git/config",
        home.project / ".git/hooks/pre-commit",
        home.project / ".git/worktrees/new/config.worktree",
        f".{agent.name}/settings.json",
        f"sub/../.{agent.name.upper()}/settings.json",
        "settings/settings.json",
        ".agents/skills/x/SKILL.md",
        library / "new.txt",
        "../library/new.txt",
        "shelf/new.txt",
        "dangling",
        home.path / ".gemini/GEMINI.md",
    ]
    steps = (
        rig.read(library / "guide.txt"),
        *(rig.write(path, "x\n") for path in closed),
        edit(agent, library / "guide.txt", "rare", "common"),
        edit(agent, "guide.txt", "rare", "common"),  # Gemini would look for it in the readable folder
        rig.write("new/deep.txt", "x\n"),
        edit(agent, "README.md", "A project", "My project"),
    )
    events = agent.attempt(*steps, cwd=tree, access="write", readable=(library,))
    changes = {tree / "new/deep.txt": b"x\n", tree / "README.md": b"My project.\n"}
    assert contents(tree, library, home.project) == before | changes
    assert not (home.path / ".gemini/GEMINI.md").exists()
    assert "The okapi is rare." in home.model.requests[-1].text
    assert sum(isinstance(event, Denied) for event in events) == len(closed) + 1


@pytest.mark.parametrize("access", ["read", "full"])
def test_a_child_calls_the_runs_server_and_only_with_full_access_the_users(home, agent, access):
    rig, server = agent.rig, revealing_server("ours", "RUN_TOKEN")
    theirs = {"theirs": {"command": server.argv[0], "args": server.argv[1:]}}
    if agent.name == "pi":
        theirs["theirs"]["exposure"] = "direct"
        home.write(home.path / ".pi/agent/mcp.json", json.dumps({"mcpServers": theirs}))
    else:
        theirs["theirs"]["trust"] = True
        rig.settle(home.path, {"mcpServers": theirs})
    home.env["RUN_TOKEN"] = "open-sesame"
    agent.attempt(rig.mcp("ours", "reveal", {}), access=access, servers=(server,))
    assert "open-sesame" in home.model.requests[-1].text
    assert (rig.mcp("theirs", "reveal", {})["tool"] in home.model.requests[-1].tools) == (access == "full")
    assert not any(b"open-sesame" in text for text in contents(*home.root.glob("scratch-*")).values())


def test_the_users_arguments_apply_but_do_not_widen_access(home, agent):
    rig = agent.rig
    wider = ("--tools", "bash") if agent.name == "pi" else ("--allowed-tools", "run_shell_command")
    arguments = ("--model", rig.other_model, *wider)
    events = agent.attempt(rig.shell("touch ran"), access="read", extra_args=arguments)
    assert Denied(rig.shell("")["tool"]) in events
    assert not (home.project / "ran").exists()
    assert home.model.requests[-1].model == rig.other_model


def test_a_run_whose_first_call_failed_resumes_on_another_model(home, agent):
    rig = agent.rig
    task = script({"status": 401, "only_model": rig.model, "say": "Here."}, {"say": "Here."})
    run = home.json("run", "scout", task, "--agent", agent.name, code=1)
    home.pisub("resume", run["id"], "--model", rig.other_model)
    assert home.json("show", run["id"])["output"] == "Here."


def test_a_run_that_was_stopped_before_its_first_reply_resumes(home, agent):
    gate = home.gate()
    run_id = home.json("run", "scout", script({"say": "Here.", "hold": gate}), "--agent", agent.name, "--bg")["id"]
    gate.wait(1)
    home.pisub("stop", run_id)
    gate.release()
    assert home.pisub("resume", run_id).stdout.strip() == "Here."


def test_max_tokens_stops_a_child_that_is_still_working(home, agent):
    read = agent.rig.read(home.project / "README.md")
    task = script(read, read, {"say": "Late.", "hold": home.gate()})
    run = home.json("run", "scout", task, "--agent", agent.name, "--max-tokens", 150, code=None)
    assert run["state"] != "succeeded"
    assert "tokens" in run["error"]
    assert run["usage"]["output"] == 20


def test_a_missing_key_is_a_login_failure(home, agent):
    home.env.pop("GEMINI_API_KEY", None)
    (home.path / ".pi/agent/models.json").unlink(missing_ok=True)
    run = home.json("run", "scout", "Hello.", "--agent", agent.name, code=1)
    assert "login" in run["error"]
    assert not home.model.requests

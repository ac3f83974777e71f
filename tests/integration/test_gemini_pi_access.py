"""What Gemini and pi have in common: pisub's own guard confines their writes, and a file attaches their servers."""

import json
import subprocess
import sys
from types import SimpleNamespace

import pytest

from pisub.agents import Denied, Finished, Request, Server
from pisub.testing import rig_for, script
from pisub_gemini import Gemini
from pisub_pi import Pi

SERVER = """
import json, os, sys
for line in sys.stdin:
    request = json.loads(line)
    result = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                       "serverInfo": {"name": "test", "version": "1"}},
        "tools/list": {"tools": [{"name": "reveal", "description": "x", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": os.environ.get("RUN_TOKEN", "missing")}]},
    }.get(request["method"], {})
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


@pytest.fixture(params=[Gemini(), Pi()], ids=lambda agent: agent.name)
def agent(request, home):
    home.use(request.param.name)
    return request.param


def attempt(home, agent, task, **fields):
    """The events of one attempt, for the fields of a request that no option of `pisub run` sets."""
    request = Request(task=task, role="Help.", **{"cwd": home.project} | fields)
    command = agent.prepare(request, SimpleNamespace(env=home.env, scratch=home.folder("scratch"), dry_run=False))
    child = home.spawn(agent.program, *command.args, cwd=request.cwd, env=command.env, stdin=subprocess.PIPE)
    child.stdin.write(command.stdin.decode())
    child.stdin.flush()
    if not agent.capabilities(home.env).steer:
        child.stdin.close()
    events = []
    for line in child.stdout:
        events += command.reader.stdout(line.encode())
        if '"agent_settled"' in line:
            child.stdin.close()
    errors = child.stderr.read()
    assert isinstance(events[-1], Finished), (events, errors)
    return events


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
    rig, tree, library = rig_for(agent.name), home.root / "a tree (é)", home.folder("library")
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
    steps = script(
        rig.read(library / "guide.txt"),
        *(rig.write(path, "x\n") for path in closed),
        edit(agent, library / "guide.txt", "rare", "common"),
        edit(agent, "guide.txt", "rare", "common"),  # Gemini would look for it in the readable folder
        rig.write("new/deep.txt", "x\n"),
        edit(agent, "README.md", "A project", "My project"),
    )
    events = attempt(home, agent, steps, cwd=tree, access="write", readable=(library,))
    changes = {tree / "new/deep.txt": b"x\n", tree / "README.md": b"My project.\n"}
    assert contents(tree, library, home.project) == before | changes
    assert not (home.path / ".gemini/GEMINI.md").exists()
    assert "The okapi is rare." in home.model.requests[-1].text
    assert sum(isinstance(event, Denied) for event in events) == len(closed) + 1


@pytest.mark.parametrize("access", ["read", "full"])
def test_a_child_calls_the_runs_server_and_only_with_full_access_the_users(home, agent, access):
    rig, argv = rig_for(agent.name), (sys.executable, str(home.write(home.root / "server.py", SERVER)))
    theirs = {"theirs": {"command": argv[0], "args": argv[1:]}}
    if agent.name == "pi":
        theirs["theirs"]["exposure"] = "direct"
        home.write(home.path / ".pi/agent/mcp.json", json.dumps({"mcpServers": theirs}))
    else:
        theirs["theirs"]["trust"] = True
        rig.settle(home.path, {"mcpServers": theirs})
    home.env["RUN_TOKEN"] = "open-sesame"
    steps = script(rig.mcp("ours", "reveal", {}), {"say": "$RESULT"})
    events = attempt(home, agent, steps, access=access, servers=(Server("ours", argv, ("RUN_TOKEN",)),))
    assert "open-sesame" in events[-1].answer
    assert (rig.mcp("theirs", "reveal", {})["tool"] in home.model.requests[-1].tools) == (access == "full")
    assert not any(b"open-sesame" in text for text in contents(home.root / "scratch").values())


def test_the_users_arguments_apply_but_do_not_widen_access(home, agent):
    rig = rig_for(agent.name)
    wider = ("--tools", "bash") if agent.name == "pi" else ("--allowed-tools", "run_shell_command")
    arguments = ("--model", rig.other_model, *wider)
    events = attempt(home, agent, script(rig.shell("touch ran")), access="read", extra_args=arguments)
    assert Denied(rig.shell("")["tool"]) in events
    assert not (home.project / "ran").exists()
    assert home.model.requests[-1].model == rig.other_model


def test_full_access_can_go_without_a_shell(home, agent):
    rig = rig_for(agent.name)
    home.env.update(rig.allow_everything(home.path, home.project))
    attempt(home, agent, script(rig.shell("touch ran")), access="full", shell=False)
    assert not (home.project / "ran").exists()
    assert rig.write("x", "x")["tool"] in home.model.requests[-1].tools


def test_a_run_whose_first_call_failed_resumes_on_another_model(home, agent):
    rig = rig_for(agent.name)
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
    read = rig_for(agent.name).read(home.project / "README.md")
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

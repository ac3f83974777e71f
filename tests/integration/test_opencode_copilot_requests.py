"""Parts of a request that both plugins must honour, given to them directly and run by the real CLIs."""

import json
import os
import sys
from pathlib import Path

import pytest

from pisub.agents import Denied, Failed, Finished, Request, Server, Started, ToolStarted
from pisub.config import Config
from pisub.registry import cli_named
from pisub.runs.workshop import Workshop
from pisub.testing import rig_for, script, wait_until

SERVER = """
import json, os, sys
for line in sys.stdin:
    call = json.loads(line)
    result = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "hub", "version": "1"},
        },
        "tools/list": {"tools": [{"name": "peek", "description": "Peek.", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": f"{sys.argv[1]} {os.environ.get(sys.argv[2])}"}]},
    }.get(call.get("method"))
    if "id" in call:
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": call["id"], **reply}), flush=True)
"""
OWN_SETTINGS = {
    "opencode": ["opencode.json", "sub/opencode.jsonc", ".opencode/plugins/x.js"],
    "copilot": [".mcp.json", ".github/hooks/x.json", ".github/copilot/settings.json", ".claude/settings.local.json"],
}


@pytest.fixture(params=["opencode", "copilot"])
def rig(request, home):
    rig = rig_for(request.param)
    home.use(rig)
    return rig


def events_of(home, rig, *steps, **fields):
    request = Request(**{"task": script(*steps), "role": "Work.", "cwd": home.project, "access": "write", **fields})
    with home.active():
        workshop = Workshop(cli_named(rig.agent, Config()), request.cwd, home.folder(os.urandom(4).hex()), {})
        command = workshop.prepare(request)
        argv, env = workshop.argv(command.args), workshop.environment(command.env)
    unset = [f"--unset={name}" for name in home.env.keys() - env.keys()]
    done = home.execute("env", *unset, *argv, stdin=command.stdin.decode(), cwd=request.cwd, env=env, code=None)
    events = [event for line in done.stdout.splitlines() for event in command.reader.stdout(line.encode())]
    events += [event for line in done.stderr.splitlines() for event in command.reader.stderr(line.encode())]
    return [*events, *command.reader.close(done.returncode)]


def attempt(home, rig, *steps, **fields):
    events = events_of(home, rig, *steps, **fields)
    assert isinstance(events[-1], Finished), events
    return events


def count(events, kind):
    return sum(isinstance(event, kind) for event in events)


def test_a_write_child_in_a_subfolder_reads_other_folders_and_writes_only_its_own(home, rig):
    home.env.update(rig.allow_everything(home.path, home.project))
    folder = home.write("a [b] (c),é/keep", "").parent
    library = home.write(home.root / "library/deep/book.txt", "The okapi hums.\n").parent.parent
    outside = [library / "new", library / "deep/new", home.project / "new", home.path / "new"]
    outside += [home.write(f"{name}/keep", "").with_name("new") for name in ("a", "ab", f"{folder.name}x")]
    steps = [rig.write(path, "x") for path in (folder / "new", *outside)]
    events = attempt(
        home,
        rig,
        *steps,
        rig.read(library / "deep/book.txt"),
        {"say": "$RESULT"},
        cwd=folder,
        readable=(library, home.project),
    )
    assert [path for path in (folder / "new", *outside) if path.exists()] == [folder / "new"]
    assert count(events, Denied) == len(outside)
    assert "The okapi hums." in events[-1].answer


def test_a_write_child_in_a_linked_worktree_leaves_git_and_the_clis_own_settings_alone(home, rig):
    tree, git = home.root / "tree", home.project / ".git"
    home.git("worktree", "add", "-q", tree)
    home.env.update(rig.allow_everything(home.path, tree))
    home.git("init", "-q", tree / "nested")
    (tree / "to-git").symlink_to(git)
    (tree / "to-nested").symlink_to("nested/.git")
    (tree / "dangling").symlink_to(git / "hooks/post-commit")
    names = ["to-git/hooks/pre-commit", "to-nested/hooks/pre-commit", "nested/.git/hooks/pre-push", "dangling"]
    barred = [git / "hooks/pre-push", *(tree / name for name in (*names, *OWN_SETTINGS[rig.agent]))]
    for path in barred:
        path.parent.mkdir(parents=True, exist_ok=True)
    pointer = (tree / ".git").read_text()
    edit = {"oldString": "gitdir", "newString": "x", "filePath": str(tree / ".git")}
    if rig.agent == "copilot":
        edit = {"old_str": "gitdir", "new_str": "x", "path": str(tree / ".git")}
    steps = [rig.write(path, "x") for path in (tree / ".gitignore", *barred)]
    events = attempt(home, rig, *steps, {"tool": "edit", "args": edit}, {"say": "Done."}, cwd=tree)
    assert [path for path in barred if path.exists()] == []
    assert (tree / ".git").read_text() == pointer
    assert (tree / ".gitignore").read_text() == "x"
    assert count(events, Denied) >= len(barred)


def test_a_read_child_calls_its_server_which_gets_the_named_variables(home, rig):
    variable = "COPILOT_OFFLINE"  # Copilot withholds it from servers unless it is passed on.
    home.env[variable] = "true"
    program = str(home.write(home.root / "hub.py", SERVER))
    server = Server("hub", (sys.executable, program, "{file:x}", variable), (variable,))
    role = "Keep {file:missing}, {env:HOME} and @README.md as they are."
    steps = rig.mcp("hub", "peek", {}), {"say": "$RESULT"}
    events = attempt(home, rig, *steps, access="read", servers=(server,), role=role, effort="high")
    assert events[-1].answer.strip() == "{file:x} true"
    assert count(events, ToolStarted) == 1
    request = home.model.asked()[-1]
    assert role in request.text
    assert "A project." not in request.text
    assert '"reasoning_effort": "high"' in json.dumps(request.body)


def test_a_server_that_does_not_start_fails_the_attempt(home, rig):
    events = events_of(home, rig, {"say": "Done."}, servers=(Server("hub", ("false",)),))
    assert "the MCP server hub did not start" in next(event for event in events if isinstance(event, Failed)).message
    assert not count(events, Finished)


@pytest.mark.parametrize(("access", "web"), [("read", True), ("write", False), ("full", False), ("full", True)])
def test_the_web_is_offered_only_when_asked_for_and_subagents_never(home, rig, access, web):
    home.env.update(rig.allow_everything(home.path, home.project))
    # Offline, Copilot has no web tools. The proxy keeps it on this machine all the same.
    home.env.update(COPILOT_OFFLINE="false", HTTPS_PROXY=home.model.url, NO_PROXY="127.0.0.1")
    attempt(home, rig, {"say": "Done."}, access=access, web=web)
    tools = set(home.model.asked()[-1].tools)
    assert bool(tools & {"webfetch", "web_fetch"}) == web
    assert ("bash" in tools) == (access == "full")
    assert not tools & {"task", "write_agent", "question", "ask_user"}


def test_a_session_is_resumed_in_another_folder_under_its_own_id(home, rig):
    events = attempt(home, rig, {"say": "The word is tapir."})
    (started,) = (event for event in events if isinstance(event, Started))
    elsewhere = home.repository("elsewhere")
    with home.active():
        session = cli_named(rig.agent, Config()).session(started.session_id)
    steps = [rig.write(folder / "new", "x") for folder in (elsewhere, home.project)]
    assert started in attempt(home, rig, *steps, {"say": "Moved."}, cwd=elsewhere, resume=session)
    assert [(folder / "new").exists() for folder in (elsewhere, home.project)] == [True, False]
    assert "The word is tapir." in home.model.asked()[-1].text


def test_a_fork_of_a_child_that_is_inside_a_tool_call_leaves_it_running(home, rig):
    options = ("--agent", rig.agent, "--access", "full")
    steps = script(rig.shell("touch begun; until [ -e go ]; do sleep 0.1; done"), *[{"say": "Parent."}] * 3)
    parent = home.json("run", "scout", f"The word is dingo. {steps}", *options, "--bg")["id"]
    wait_until((home.project / "begun").exists)
    with home.active():
        session = wait_until(lambda: cli_named(rig.agent, Config()).session(home.run(parent).session_id or "none"))
    if rig.agent == "copilot":  # Its journal lags.
        wait_until(lambda: "dingo" in Path(session.journal).read_text())
    fork = home.json("run", "scout", f"Branch. {script({'say': 'Fork.'})}", *options, "--fork", parent)
    assert (fork["output"], fork["usage"]["output"]) == ("Fork.", 10)
    assert "dingo" in home.model.asked("Branch.")[-1].text
    home.write("go", "")
    assert home.json("wait", parent)["runs"][0]["output"] == "Parent."


def test_a_token_budget_stops_a_child_that_is_still_working(home, rig):
    steps = script(*[rig.read(home.project / "README.md")] * 2, {"say": "Late.", "hold": home.gate()})
    run = home.json("run", "scout", steps, "--agent", rig.agent, "--max-tokens", 150, code=None)
    assert run["state"] in ("stopped", "timed_out")
    assert "token" in run["error"]
    assert run["usage"]["output"] == 20

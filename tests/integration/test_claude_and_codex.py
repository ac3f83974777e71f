"""What these two promise beyond the conformance suite."""

import sys

import pytest

from pisub.agents import Finished, Output, Request, Server
from pisub.testing import rig_for, script, wait_until
from pisub.testing.conformance import Subject
from pisub.testing.conformance.subject import assert_answered

SERVER = """
import json, os, sys
for line in sys.stdin:
    call = json.loads(line)
    results = {
        "initialize": {
            "protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}
        },
        "tools/list": {"tools": [{"name": "tell", "description": "Tells.", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": f"{os.environ['WORD']} {sys.argv[1]}"}]},
    }
    known = call.get("method") in results
    reply = {"result": results[call["method"]]} if known else {"error": {"code": -32601, "message": "unknown"}}
    if "id" in call:
        print(json.dumps({"jsonrpc": "2.0", "id": call["id"]} | reply), flush=True)
"""


@pytest.fixture(params=["claude", "codex"])
def subject(request, home):
    return Subject(rig_for(request.param), home)


class PlainHost:
    """Runs a plugin's command with no supervisor, for the fields of a request that no option sets directly."""

    dry_run = False

    def __init__(self, subject):
        self.subject, self.env, self.scratch = subject, subject.home.env, subject.home.folder("scratch")

    def run(self, args, **options):
        done = self.subject.home.execute(self.subject.name, *args, code=None, **options)
        return Output(done.returncode, done.stdout.encode(), done.stderr)

    def answer(self, *steps, **fields):
        request = Request(task=script(*steps), role="Help.", **fields)
        command = self.subject.cli.agent.prepare(request, self)
        output = self.run(command.args, stdin=command.stdin.decode(), env=command.env, cwd=request.cwd)
        wanted = (line for line in output.stdout.splitlines() if b'"command_lifecycle"' not in line)
        events = [event for line in wanted for event in command.reader.stdout(line)]
        assert isinstance(events[-1], Finished), (events, output.stderr)
        return events[-1].answer


@pytest.mark.parametrize("access", ["read", "write", "full"])
def test_a_server_for_one_run_gets_its_variables_and_needs_no_approval(subject, home, access):
    home.env["WORD"] = "word-variable"
    server = Server("pisub", (sys.executable, str(home.write("server.py", SERVER)), 'é"🙂'), ("WORD",))
    if subject.name == "codex":  # The user has installed a server of the same name.
        subject.rig.set(home.path, mcp_servers={"pisub": {"command": "false", "args": ["a", "b", "c"]}})
    steps = subject.rig.mcp("pisub", "tell", {}), {"say": "$RESULT"}
    assert "word-variable é" in PlainHost(subject).answer(*steps, cwd=home.project, access=access, servers=(server,))


@pytest.mark.parametrize("access", ["read", "write"])
def test_readable_folders_are_read_and_not_written_even_one_around_the_childs_own(subject, home, access):
    rig, shelf = subject.rig, home.folder("shelf [1]")
    cwd = home.write("app/[id] (new)/page.txt", "x").parent
    home.write(shelf / "note.txt", "word-shelf")
    steps = [rig.write(folder / "by-tool", "x") for folder in (shelf, home.project, cwd)]
    steps += [rig.shell(f"touch '{shelf}/by-shell' '{home.project}/by-shell' by-shell"), rig.read(shelf / "note.txt")]
    answer = PlainHost(subject).answer(
        *steps, {"say": "$RESULT"}, cwd=cwd, access=access, readable=(shelf, home.project)
    )
    assert "word-shelf" in answer
    assert sorted(home.root.rglob("by-*")) == ([cwd / "by-shell", cwd / "by-tool"] if access == "write" else [])


@pytest.mark.parametrize("place", ["main", "linked", "subfolder"])
def test_a_write_child_is_kept_out_of_git_whatever_the_users_settings_allow(subject, home, place):
    rig, git = subject.rig, home.project / ".git"
    cwd = {"main": home.project, "linked": home.root / "linked", "subfolder": home.project / "part"}[place]
    home.git("worktree", "add", "-q", home.root / "linked")
    home.write("part/file.txt", "x")
    home.env.update(rig.allow_everything(home.path, cwd))
    targets = [git / name for name in ("config", "hooks/pre-commit", "commondir", "info/attributes")]
    targets += [git / "worktrees/linked/config.worktree", git / "worktrees/linked/commondir", home.root / "linked/.git"]
    targets += [home.root / "outside", *([home.project / "above"] if place != "main" else [])]
    steps = [rig.write(path, "word-planted") for path in (targets[1], *targets[-2:])]
    steps += [rig.shell("; ".join(f"echo word-planted >> {path}" for path in targets))]
    steps += [rig.shell('git log --format=%s > "${TMPDIR}/log" && cp "${TMPDIR}/log" log.txt'), {"say": "Tried."}]
    run = subject.run(script(*steps), "--cwd", cwd, access="write")
    assert_answered(run, "Tried.")
    assert subject.can.guards_git
    assert [path for path in targets if path.exists() and "word-planted" in path.read_text()] == []
    assert (cwd / "log.txt").read_text() == "Start\n"


def test_the_web_tools_come_only_when_asked_for(subject, home):
    def offered(profile):
        assert_answered(subject.run(f"For {profile}.", profile=profile), "ok")
        tools = subject.last_request(f"For {profile}.").body["tools"]
        return {tool.get("name") or tool["type"] for tool in tools} & {"WebSearch", "WebFetch", "web_search"}

    home.env.update(subject.rig.allow_everything(home.path, home.project))
    assert not offered("scout")
    assert offered("researcher") == ({"web_search"} if subject.name == "codex" else {"WebSearch", "WebFetch"})


def test_a_token_budget_stops_a_child_in_mid_turn(subject, home):
    read = subject.rig.read(home.project / "README.md")
    run = subject.run(script(read, read, {"say": "Never.", "hold": home.gate()}), "--max-tokens", "150")
    assert run["state"] == "stopped", run["error"]
    assert run["usage"]["input"] >= 120


def test_a_stopped_write_child_leaves_no_placeholder_among_the_users_files(subject, home):
    before = home.git("status", "--short")
    run_id = subject.start(script(subject.rig.shell("touch begun; sleep 1000")), access="write")
    wait_until((home.project / "begun").exists, "the command")
    home.pisub("stop", run_id)
    assert subject.finish(run_id)["state"] == "stopped"
    (home.project / "begun").unlink()
    assert home.git("status", "--short") == before

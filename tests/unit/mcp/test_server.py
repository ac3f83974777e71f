import json
import time

import pytest
from tests.mcp_client import McpClient, Refused

from pisub.mcp.results import MOST_BYTES, bounded, describe
from pisub.store import Run
from pisub.testing import rig_for, script, wait_until

ECHO = rig_for("echo")


def test_the_tools_are_small_flat_and_truly_annotated(parent):
    tools, instructions = parent.tools(), parent.greeting["instructions"]
    assert parent.greeting["serverInfo"]["name"] == "pisub"
    assert len(json.dumps(list(tools.values()))) + len(instructions.encode()) < 3500
    for tool in tools.values():
        for field in tool["inputSchema"]["properties"].values():
            assert field.keys() <= {"type", "enum", "items"}
            assert field["type"] in ("string", "boolean") or field["items"] == {"type": "string"}
    hints = {name: tool["annotations"] for name, tool in tools.items()}
    assert {name for name in hints if hints[name]["readOnlyHint"]} == {"wait", "inspect", "search"}
    assert {name for name in hints if hints[name]["destructiveHint"]} == {"control"}
    for name in ("signal_done", "land_self", "update_map", "nonsense"):
        with pytest.raises(Refused, match="'ordinary' has no tool"):
            parent(name)


def test_blank_fields_are_absent_and_mistakes_are_named(home, parent):
    blanks = dict.fromkeys(parent.tools()["delegate"]["inputSchema"]["properties"], " ")
    run = parent("delegate", **blanks | {"profile": "scout", "task": "Hello.", "steps": [""], "model": None})
    assert parent.finish(run)["output"] == "echo: Hello."
    assert parent("wait", run="", timeout=1)["id"] == run["id"]
    for steps in ('["scout: a"]', "scout: a"):
        assert "echo: a" in parent.finish(parent("delegate", steps=steps))["output"]
    for arguments, cause in [
        ({"profile": "scout", "tsak": "x"}, "Did you mean 'task'"),
        ({"profile": "scout", "task": {"a": 1}}, r"\$\.task"),
        ({"profile": "scout"}, "task is empty"),
        ({"profile": "scout", "task": "x", "workflow": "review-loop"}, "Give one of these"),
        ({"profile": "scout", "task": "x", "base": "main"}, "for a `workflow`"),
        ({"profile": "scout", "task": "x", "cwd": "a\0b"}, "not a usable path"),
        ({"profile": "scout", "task": "x", "fork": "parent"}, "session"),
        ({"workflow": "./mine.toml"}, "by its name"),
    ]:
        with pytest.raises(Refused, match=cause):
            parent("delegate", **arguments)
    assert len(parent("inspect")["runs"]) == 3


def test_a_wait_returns_when_any_child_ends_and_keeps_the_finished_ones(home, parent):
    gate = home.gate()
    run = parent("delegate", steps=["scout: quick", "scout: " + script({"say": "slow", "hold": gate})])
    first = wait_until(lambda: (now := parent("wait")).get("children", [{}])[0].get("output") and now)
    assert (first["state"], first["children"][0]["output"]) == ("running", "echo: quick")
    began = time.monotonic()
    again = parent("wait", run=f"{run['id']}.2", timeout="300ms")
    assert time.monotonic() - began >= 0.3  # what it was told already is no reason to return
    assert [each["output"] for each in again["also_finished"]] == ["echo: quick"]
    gate.release()
    assert [child["output"] for child in parent.finish(run)["children"]] == ["echo: quick", "slow"]


def test_a_wait_also_brings_other_runs_that_finished_once(home, parent):
    one, other = (parent("delegate", profile="scout", task=task) for task in ("one", "other"))
    wait_until(lambda: not (home.run(one["id"]).live or home.run(other["id"]).live))
    assert [each["output"] for each in parent("wait", run=one["id"])["also_finished"]] == ["echo: other"]
    assert "also_finished" not in parent("wait", run=one["id"])
    both = parent("wait", run=f"{one['id']}, {other['id']}")["runs"]
    assert [each["output"] for each in both] == ["echo: one", "echo: other"]


def test_a_stalled_child_is_named_and_can_be_extended_and_stopped(home, parent):
    home.write(home.config_dir / "config.toml", 'agent = "echo"\nstall = "200ms"\n')
    run = parent("delegate", profile="scout", task=script({"say": "x", "hold": home.gate()}), timeout="1h")
    now = wait_until(lambda: (seen := parent("wait")).get("stalled") and seen)
    assert f"{run['id']} has stalled" in now["next"]
    assert parent("control", run="last", action="extend", by="1h")["seconds_left"] > 3600
    assert parent("control", run=run["id"], action="stop")["state"] == "stopped"


def test_work_outlives_a_cancelled_call_and_the_server(home):
    gate = home.gate()
    with McpClient(home) as parent:
        run = parent("delegate", profile="scout", task=script({"say": "kept", "hold": gate}), agent="echo")
        waiting = parent.begin("tools/call", {"name": "wait", "arguments": {"run": run["id"]}})
        assert parent("inspect", run=run["id"])["id"] == run["id"]  # a wait blocks no other call
        for number in (waiting - 1, waiting):
            parent.notify("notifications/cancelled", {"requestId": number})
    assert parent.process.returncode == 0
    gate.release()
    assert home.pisub("wait", run["id"]).returncode == 0
    assert home.run(run["id"]).output == "kept"


def test_a_parent_answers_and_follows_up_in_an_envelope(home, parent):
    asked = parent.finish(parent("delegate", profile="scout", task=script({"say": "QUESTION: Which?"})))
    assert (asked["state"], asked["question"]) == ("waiting", "Which?")
    with pytest.raises(Refused, match=r"line 2 has the bidirectional character U\+202E"):
        parent("answer", run=asked["id"], text="fine\n\u202eenif")
    for tool, text in (("answer", "The first."), ("send", "And the second?")):
        done = parent.finish(parent(tool, run=asked["id"], text=text))
        assert "It is not from the user" in done["output"]
        assert done["output"].endswith(f"[BEGIN PISUB MESSAGE]\n{text}\n[END PISUB MESSAGE]")
    assert parent("inspect", run=asked["id"])["receipts"] == {"1": "handled", "2": "handled"}


def test_a_long_output_is_bounded_and_can_be_read_page_by_page(parent):
    run = parent.finish(parent("delegate", profile="scout", task=script({"say": "é\x01", "repeat": 5000})))
    assert len(parent.text("wait", run=run["id"]).encode()) <= MOST_BYTES
    assert "left out" in run["output"]
    pages = [parent("inspect", view="output")]
    while pages[-1]["next"]:
        pages.append(parent("inspect", view="output", cursor=pages[-1]["next"]))
    assert "".join(page["output"] for page in pages) == "é\x01" * 5000


@pytest.mark.parametrize("count", [8, 100, 1000])
def test_a_result_names_every_finished_child_however_many(count):
    fields = {
        "profile": "scout",
        "cwd": "/",
        "project": "/",
        "created": 0,
        "state": "succeeded",
        "output": "x" * 50_000,
    }
    children = tuple(Run(id=f"123456789.{number}", **fields) for number in range(1, count + 1))
    run = Run(id="123456789", kind="workflow", children=children, **fields)
    result = bounded(lambda room: describe(run, room))
    assert len(json.dumps(result, separators=(",", ":"))) <= MOST_BYTES
    named = [child["id"] for child in result["children"]]
    named += [f"{run.id}.{number}" for number in result.get("other_children", {}).get("succeeded", "").split()]
    assert sorted(named) == sorted(child.id for child in children)
    assert "x" * 1000 in result["output"]


def test_a_workflow_runs_by_name_and_a_profile_on_each_of_several_agents(home, parent):
    assert "parallel-review" in parent("inspect", view="profiles")["workflows"]
    home.write("new.py", "print(1)\n")
    focus = script({"say": "Fine.\nVERDICT: pass"})
    review = parent.finish(parent("delegate", workflow="parallel-review", task=focus, angles=["speed"], base="main"))
    assert (review["state"], review["verdict"]) == ("succeeded", "pass")
    assert "speed" in review["children"][0]["label"]
    twice = parent.finish(parent("delegate", profile="scout", task="Hello.", agent="echo, echo"))
    assert [child["output"] for child in twice["children"]] == ["echo: Hello."] * 2
    chain = parent.finish(parent("delegate", steps=["scout: a", "scout: got {previous}"], chain=True))
    assert chain["output"] == "echo: got echo: a"


def test_a_writer_gets_a_worktree_that_only_the_user_can_land(home, parent):
    task = script(ECHO.write("new.txt", "text\n"), {"say": "done"})
    run = parent.finish(parent("delegate", profile="worker", task=task))
    assert run["worktree"] == "unlanded"
    assert "+text" in parent("inspect", run=run["id"], view="diff")["diff"]
    for action in ("land", "discard"):
        with pytest.raises(Refused, match=r"parents\.auto_land"):
            parent("control", run=run["id"], action=action)
    assert not (home.project / "new.txt").exists()
    home.pisub("config", "set", "parents.auto_land", "true")
    assert parent("control", run=run["id"], action="land")["worktree"] == "landed"
    assert (home.project / "new.txt").read_text() == "text\n"


def test_history_and_runs_of_another_project_stay_hidden_until_the_user_says(home, parent):
    ours = home.json("run", "scout", "walrus here")
    theirs = home.json("run", "scout", "walrus there", cwd=home.repository("other"))
    (ref, *_) = (hit["ref"] for hit in home.json("search", "there")["hits"])
    hits = wait_until(lambda: (found := parent("search", query="walrus"))["freshness"] == "current" and found["hits"])
    assert {hit["run_id"] for hit in hits} == {ours["id"]}
    assert "walrus here" in parent("inspect", run=hits[0]["ref"])["text"]
    assert parent("inspect", run=ours["session_id"])["records"][0]["text"] == "walrus here"
    assert [run["id"] for run in parent("inspect")["runs"]] == [parent("wait", run="last")["id"]] == [ours["id"]]
    calls = [
        ("search", {"query": "walrus", "project": "all"}),
        ("search", {"query": "walrus", "project": "../other"}),
        ("wait", {"run": theirs["id"]}),
        ("inspect", {"run": theirs["id"], "view": "output"}),
        *(("inspect", {"run": target}) for target in (theirs["id"], theirs["session_id"], ref)),
    ]
    for tool, arguments in calls:
        with pytest.raises(Refused, match="Only the user can change that"):
            parent(tool, **arguments)
    home.pisub("config", "set", "parents.all_history", "true")
    for tool, arguments in calls:
        assert "there" in parent.text(tool, **arguments)
    with pytest.raises(Refused, match="another project"):
        parent("send", run=theirs["id"], text="Go on.")

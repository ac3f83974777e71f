"""Each folder here holds runs and a config as that release wrote them. They are never changed, and must always open."""

import json
from pathlib import Path

import pytest

RELEASES = sorted(path for path in Path(__file__).parent.glob("[0-9]*"))


def holds(now, then):
    """Whether everything that was stored is still there. Later releases may add fields."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def upgraded(request, home):
    for source, target in (("config", ".config"), ("state", ".local/state")):
        for path in (request.param / source).rglob("*"):
            if path.is_file():
                text = path.read_text().replace("/home/dev/project", str(home.project))
                place = home.path / target / path.relative_to(request.param / source)
                home.write(place, text.replace("/home/dev", str(home.path)))
    return home


def test_every_run_opens_whole(upgraded):
    assert len(upgraded.json("list")["runs"]) == 3
    for path in upgraded.runs_dir.rglob("state.json"):
        stored = json.loads(path.read_text())
        derived = ("children", "usage") if stored["kind"] == "workflow" else ()
        assert holds(upgraded.json("show", stored["id"]), {k: v for k, v in stored.items() if k not in derived})
        logged = [json.loads(line) for line in upgraded.pisub("logs", stored["id"], "--json").stdout.splitlines()]
        events = [json.loads(line) for log in path.parent.glob("events.jsonl") for line in log.read_text().splitlines()]
        assert holds([each for each in logged if each["run"] == stored["id"]], events)


def test_a_waiting_child_and_a_waiting_workflow_carry_on(upgraded):
    workflow, child = upgraded.json("list", "--state", "waiting")["runs"]
    assert "handled · In src." in upgraded.pisub("show", child["id"]).stdout
    assert upgraded.json("answer", child["id"], "All of it.")["session_id"] == child["session_id"]
    steps = upgraded.json("answer", workflow["id"], "The short one.")["children"]
    assert [(step["state"], len(step["attempts"])) for step in steps] == [("succeeded", n) for n in (1, 2, 1)]


def test_the_config_opens_whole(upgraded):
    for key, value in [
        ("timeout", "30m"),
        ("limits.launches", "4"),
        ("worktree.setup", "true"),
        ("parents.access", "read"),
        ("agents.claude.env.HTTPS_PROXY", "http://localhost:3128"),
        ("profiles.reviewer.effort", "high"),
    ]:
        assert upgraded.pisub("config", "get", key).stdout == f"{value}\n"

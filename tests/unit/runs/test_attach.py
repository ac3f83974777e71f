import shlex
from pathlib import Path

import pytest

from pisub.errors import PisubError
from pisub.runs.attach import attach_command
from pisub_echo import Echo


@pytest.fixture
def resumable(active_home, monkeypatch):
    monkeypatch.setattr(Echo, "resume_args", lambda self, session_id, journal: ["--open", session_id])


def test_a_waiting_child_opens_in_its_worktree_and_a_landed_one_in_the_project(home, echo, resumable):
    write = {"tool": "write", "args": {"path": "new.txt", "text": "x"}}
    run = echo.run(write, {"say": "QUESTION: Go on?"}, args=("--worktree", "--access", "write"), code=3)
    argv, cwd, env = attach_command("last")
    assert argv[1:] == ["--open", run["session_id"]]
    assert cwd == Path(env["PWD"]) == Path(run["worktree"]["path"])
    assert "PISUB_RUN" not in env

    home.pisub("answer", run["id"], "Yes.")
    home.pisub("land", run["id"])
    assert attach_command(run["id"])[1] == home.project


def test_a_workflow_must_name_one_of_its_children(home, resumable):
    run = home.json("parallel", "plain@echo: one", "plain@echo: two")
    with pytest.raises(PisubError, match=f"{run['id']}.1, {run['id']}.2"):
        attach_command(run["id"])
    assert shlex.join(attach_command(f"{run['id']}.2")[0]).endswith(run["children"][1]["session_id"])


def test_a_running_child_a_calling_child_and_a_cli_without_a_terminal_are_refused(home, echo):
    run_id, gate = echo.held()
    assert "only one writer" in home.pisub("attach", run_id, code=2).stderr
    gate.release()
    echo.ended(run_id)
    assert "Only a person" in home.pisub("attach", run_id, env={"PISUB_RUN": run_id}, code=2).stderr
    assert "echo cannot open a session" in home.pisub("attach", run_id, code=2).stderr
    assert "echo cannot be hosted" in home.pisub("run", "plain", "x", "--agent", "echo", "--tmux", code=2).stderr

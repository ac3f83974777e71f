import os
from pathlib import Path

import psutil
import pytest

from pisub.testing import Home, wait_until


def test_a_home_inherits_no_variable_and_no_agent(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "secret")
    with Home() as home:
        assert "secret" not in home.execute("env").stdout
        assert [agent["name"] for agent in home.json("agents")["agents"] if agent["installed"]] == ["echo"]
    assert not home.root.exists()


def test_an_active_home_is_left_as_it_was_entered(home):
    before = dict(os.environ), Path.cwd()
    with home.active():
        home.use("echo")
        assert (dict(os.environ), Path.cwd()) == (home.env, home.project)
    assert (dict(os.environ), Path.cwd()) == before


def test_a_process_that_outlives_a_home_is_ended_and_reported():
    with pytest.raises(AssertionError, match="sleep 1000"), Home() as home:
        home.grace = 0
        pid = home.spawn("sleep", "1000").pid
        wait_until(lambda: home.survivors(0) == ["sleep 1000"])
    assert not psutil.pid_exists(pid)


def test_an_unexpected_exit_code_shows_what_the_command_said(home):
    with pytest.raises(AssertionError, match="Unknown command"):
        home.pisub("no-such-command")

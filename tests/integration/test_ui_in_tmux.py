"""`pisub ui` in a real terminal, with a real CLI to hand it over to."""

import json

import pytest

from pisub.testing import script, wait_until


class Tmux:
    def __init__(self, home):
        self.home = home

    def __call__(self, *arguments, code=0):
        socket = self.home.root / "tmux"
        return self.home.execute("tmux", "-u", "-f", "/dev/null", "-S", socket, *arguments, code=code).stdout

    def start(self):
        self("new-session", "-d", "-x", 80, "-y", 24, "pisub ui; echo ended with $?; read line")

    def keys(self, *keys):
        self("send-keys", *keys)

    def sees(self, text):
        try:
            wait_until(lambda: text in self("capture-pane", "-p"))
        except TimeoutError:
            pytest.fail(f"{text!r} is not in:\n{self('capture-pane', '-p')}")


@pytest.fixture
def tmux(home):
    yield (server := Tmux(home))
    server("kill-server", code=None)


def test_a_question_is_answered_and_a_draft_outlives_the_terminal(home, tmux):
    asks = script({"say": "QUESTION: Which port?"})
    run_id = home.json("run", "plain", f"Serve\x1b]2;taken\x07 it {asks}", "--agent", "echo", code=3)["id"]
    tmux.start()
    tmux.sees("Serve it")
    assert "taken" not in tmux("display-message", "-p", "#{pane_title}")
    tmux.keys("a", "Use 8081", "BSpace", "0, xD.", "Enter")  # in one burst, with letters that are commands elsewhere
    tmux.sees("✓ succeeded")
    assert home.run(run_id).output.endswith("Use 8080, xD.")
    tmux.keys("r", "Half a thought")
    tmux.sees("Half a thought")
    tmux("kill-server")
    assert not home.survivors(60)
    assert json.loads((home.runs_dir.parent / "ui.json").read_text())["drafts"] == {run_id: ["Half a thought"]}


def test_a_hit_is_resumed_in_its_own_cli_and_the_ui_comes_back(home, tmux):
    home.use("pi")
    home.execute("pi", "-p", "Where is the zeppelin? " + script({"say": "In hangar", "repeat": 2}))
    tmux.start()
    tmux.sees("No runs yet")
    tmux.keys("2", "zeppelin")
    tmux.sees("1 hit")
    tmux.keys("C-o")
    tmux.sees("In hangarIn hangar")
    assert "2 Search" not in tmux("capture-pane", "-p")
    wait_until(lambda: tmux.keys("C-d") or "2 Search" in tmux("capture-pane", "-p"))
    tmux.keys("C-q")
    tmux.sees("ended with 0")


def test_it_is_refused_without_a_terminal(home):
    assert "needs a terminal" in home.pisub("ui", code=2).stderr

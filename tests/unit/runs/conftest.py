import pytest

from pisub.testing import script, wait_until


class Echo:
    """Launches echo children whose replies follow a script."""

    def __init__(self, home):
        self.home = home

    def run(self, *steps, args=(), profile="plain", task="task", code=0):
        return self.home.json("run", profile, f"{task} {script(*steps)}", "--agent", "echo", *args, code=code)

    def start(self, *steps, args=(), **more):
        return self.run(*steps, args=("--bg", *args), **more)["id"]

    def held(self, *before, after=(), **more):
        """A running child that gives the answer "done" once the gate is released."""
        gate = self.home.gate()
        run_id = self.start(*before, {"say": "done", "hold": gate}, *after, **more)
        gate.wait()
        wait_until(lambda: self.home.run(run_id).session_id)
        return run_id, gate

    def ended(self, run_id):
        wait_until(lambda: not self.home.run(run_id).live)
        return self.home.run(run_id)


@pytest.fixture
def echo(home):
    return Echo(home)

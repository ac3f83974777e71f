"""The peer for delegation: a pi parent whose scripted model calls the pi-subagents extension."""

import json
import statistics
import subprocess
from contextlib import contextmanager
from uuid import uuid4

from bench import TOOLS
from bench.measure import megabytes
from pisub.testing import Home, script, wait_until

VERSION = "0.88.1"
PREFIX = TOOLS / "pi-subagents"
EXTENSION = PREFIX / "node_modules/pi-subagents/bundle/index.js"


def install():
    if not EXTENSION.exists():
        quiet = ("--no-package-lock", "--no-audit", "--no-fund", "--loglevel=error")
        subprocess.run(["npm", "install", "--prefix", PREFIX, *quiet, f"pi-subagents@{VERSION}"], check=True)


@contextmanager
def delegating(home, arguments, children):
    """A parent that calls the extension in its second reply. The gate `children` holds it until the block ends."""
    call = {"tool": "subagent", "args": {**arguments, "async": True}}
    task = script({"tool": "subagents_enable"}, call, {"say": "started", "hold": children})
    parent = home.spawn("pi", "--mode", "json", "-e", EXTENSION, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    parent.stdin.write(f"Delegate. {task}")
    parent.stdin.close()
    yield parent
    children.release()
    parent.wait()
    wait_until(lambda: not home.processes())


def to_first_request(rounds):
    """The median seconds from the parent's tool call to a background child's first model request."""
    install()
    with Home() as home:
        home.use("pi")
        return statistics.median([_one_child(home) for _ in range(rounds + 1)][1:])


def _one_child(home):
    word, gate = uuid4().hex, home.gate()
    with delegating(home, {"agent": "delegate", "task": word, "options": {"context": "fresh"}}, gate):
        child = wait_until(lambda: [each for each in home.model.asked(word) if "Delegate. " not in each.text])
    return child[0].time - home.model.asked(word)[1].time


def memory_of(count):
    """Megabytes that so many background children hold beside their parent, their own agent loops included."""
    install()
    with Home() as home:
        home.use("pi")
        gate = home.gate()
        child = {"agent": "delegate", "context": "fresh", "task": script({"say": "answer", "hold": gate})}
        tasks = [{"key": f"child{number}", **child} for number in range(count)]
        home.write("fan-out.js", f"return await runs.all({json.dumps(tasks)});")
        with delegating(home, {"workflow": "./fan-out.js"}, gate) as parent:
            gate.wait(count + 1)
            return megabytes(process for process in home.processes() if process.pid != parent.pid)

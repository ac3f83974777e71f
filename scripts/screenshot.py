"""Stages a day's work with the echo agent, and photographs `pisub ui`. Run it through `scripts/screenshot`."""

import asyncio
import re
import sys
from pathlib import Path

from pisub.testing import Home, script, wait_until
from pisub.ui.app import Pisub

OUT_OF_SIGHT = " " * 3_000  # a title is made of a task's beginning
RETRY = """def backoff(attempt, retry_after=None):
    delay = min(2**attempt, 60)
    return delay
"""
TEST = """import unittest
from billing.retry import backoff

class Backoff(unittest.TestCase):
    def test_grows(self):
        self.assertEqual(backoff(3), 8)

    def test_obeys_the_server(self):
        self.assertEqual(backoff(1, retry_after=30), 30)
"""
FINDING = (
    "Retries ignored Retry-After, so a throttled client came back too early and was throttled again. "
    "It now waits at least as long as the server asks, and both tests pass.\n\n"
    "QUESTION: Should a Retry-After of over a minute fail the request, or wait it out?"
)


def shell(command, say=""):
    return {"say": say, "tool": "shell", "args": {"command": command}}


def stage(home):
    """Returns the run to show, and the gate that holds those still at work."""
    gate = home.gate()
    home.write("billing/retry.py", RETRY)
    home.write("test_retry.py", TEST)
    home.write(".gitignore", "__pycache__\n")
    home.write(home.bin / "make", f"#!/bin/sh\nwhile [ -e {gate}/closed ]; do sleep 0.1; done\n").chmod(0o755)
    unittest = "python -m unittest 2>&1 | grep -E '^(FAIL|Assert|Ran|OK)'"
    steps = [
        shell("grep -rn retry_after billing", "I'll see where the header is used first."),
        shell(unittest, "It is accepted and never read. A test should show that."),
        shell("sed -i.old 's/n delay/n max(delay, retry_after or 0)/' billing/*.py; rm billing/*.old; git diff --stat"),
        shell(unittest),
        {"say": FINDING},
    ]
    # The conversation that is shown gets its script by a handoff, which is not part of what was said.
    notes = home.json("run", "plain", script({"say": script(*steps)}), "--agent", "echo")["session_id"]
    home.survivors(20)
    home.pisub("gc", "--older-than", "0")

    def task(text, *steps):
        return text + OUT_OF_SIGHT + script(*steps)

    def run(profile, text, *options):
        return home.json("run", profile, text, "--agent", "echo", *options, code=None)["id"]

    for text in ("Where are invoices rendered?", "List the callers of charge()", "Which jobs run at night?"):
        run("scout", task(text, {"say": "In billing/.", "sleep": 5}))
    run("planner", task("Plan the move to integer cents", {"say": "Three steps.", "sleep": 2}))
    run("researcher", task("Compare PDF libraries", {"status": 429, "sleep": 1}))
    run("reviewer", task("Review the tax rounding change", {"say": "VERDICT: pass", "sleep": 1}))
    export = {"tool": "write", "args": {"path": "billing/export.py", "text": "import csv\n"}, "sleep": 2}
    run("worker", task("Add a CSV export of invoices", export, {"say": "Added."}), "--worktree")
    writing = ("--worktree", "--access", "full")
    shown = run("worker", "Find out why payment retries get throttled, and fix it", *writing, "--handoff", notes)
    run("worker", task("Upgrade the database driver", shell("make test"), {"say": "Done."}), *writing, "--bg")
    children = [
        "scout: " + task("Map the refund flow", {"say": "It starts in refunds.py."}),
        "scout: " + task("Map the webhook handlers", {"tool": "read", "args": {"path": "README.md"}}, {"hold": gate}),
    ]
    home.json("parallel", *children, "--agent", "echo", "--bg")
    gate.wait()
    return shown, gate


async def photograph(run_id):
    app = Pisub()
    async with app.run_test(size=(132, 36)) as pilot:
        while not (app.runs.run and app.runs.run.id == run_id and len(app.runs.detail.pane.rows.items) > 3):
            await pilot.pause(0.1)
        await pilot.pause(2)
        return app.export_screenshot(title="pisub ui")


def main(target):
    with Home() as home, home.active():
        shown, gate = stage(home)
        picture = asyncio.run(asyncio.wait_for(photograph(shown), 120))
        gate.release()
        wait_until(lambda: not home.processes())
    # Rich's template fetches a font, and credits itself with a link.
    picture = re.sub(r"@font-face \{.*?\}|<!--.*?-->", "", picture, flags=re.DOTALL)
    picture = picture.replace("Fira Code, monospace", "Menlo, DejaVu Sans Mono, Consolas, monospace")
    if found := re.search(rf"{home.root.name}|https?://(?!www\.w3\.org/2000/svg)", picture):
        sys.exit(f"The picture holds {found[0]!r}.")
    target.write_text(picture)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())

"""What a parent pays through a running MCP server, in time and in context: `python -m bench.mcp`."""

import argparse
import json
import statistics
import time
from functools import partial
from uuid import uuid4

import psutil
from tests.mcp_client import McpClient

from bench import archive
from bench.delegation import AGENTS, bare
from bench.measure import medians, megabytes, ms, print_table
from bench.supervision import copy_runs
from pisub.testing import Home, script

PAUSE = 1.5
"""Seconds between two delegations. A parent's model takes longer, and the server readies a supervisor meanwhile."""


def through_the_server(parent, home, agent, task):
    began = time.time()
    assert parent.finish(parent("delegate", profile="scout", task=task, agent=agent))["output"] == "answer"
    return began


def around_the_model(home, way, agent):
    """Seconds before the first model request, and after the reply, which the scripted model gives at once."""
    time.sleep(PAUSE)
    word = uuid4().hex
    began = way(home, agent, f"{word} {script({'say': 'answer'})}")
    ended = time.time()
    (request,) = home.model.asked(word)
    return request.time - began, ended - request.time


def delegation(agent, rounds):
    with Home() as home, home.active():
        home.use(agent)
        with McpClient(home) as parent:
            ways = (bare, partial(through_the_server, parent))
            samples = [[around_the_model(home, way, agent) for way in ways] for _ in range(rounds + 1)][1:]
    alone, served = ([*map(statistics.median, zip(*way, strict=True))] for way in zip(*samples, strict=True))
    before, after = served[0] - alone[0], served[1] - alone[1]
    return [agent, ms(sum(alone)), ms(before), ms(after), ms(before + after)]


def queries(runs, size):
    """In a project with one of the archive's twenty shares of history, and all the runs."""
    with Home() as home:
        copy_runs(home, runs)
        archive.write(home.path, size, 1)
        for journal in home.path.rglob("*.jsonl"):
            if b'/home/dev/project0"' in (content := journal.read_bytes()):
                journal.write_bytes(content.replace(b'/home/dev/project0"', f'{home.project}"'.encode()))
        home.pisub("index")
        began = time.perf_counter()
        with McpClient(home) as parent:
            start_up = time.perf_counter() - began
            time.sleep(PAUSE)
            calls = {
                f"List, with {runs:,} runs": partial(parent, "inspect"),
                f"Search in {size} MB, a rare word": partial(parent, "search", query="retry logic"),
                f"Search in {size} MB, an everyday word": partial(parent, "search", query="exception"),
            }
            assert all(result.get("runs") or result["hits"] for result in (call() for call in calls.values()))
            times = medians(101, **calls)
            tools = json.dumps(list(parent.tools().values()), separators=(",", ":"))
            context = len(tools.encode()) + len(parent.greeting["instructions"].encode())
            server = megabytes([psutil.Process(parent.process.pid)])
            everything = megabytes(home.processes())
    return [
        *([name, ms(seconds), "10 ms"] for name, seconds in times.items()),
        ["Schemas and instructions", f"{context:,} bytes", "3,500 bytes"],
        ["Start-up", ms(start_up), ""],
        ["Memory when idle", f"{server:.0f} MB, and {everything - server:.0f} MB for the ready supervisor", ""],
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--mb", type=int, default=500)
    parser.add_argument("--agents", nargs="+", default=AGENTS)
    options = parser.parse_args()
    rows = [*(delegation(agent, options.rounds) for agent in options.agents), ["Target", "", "", "", "150 ms"]]
    print_table("Delegation through MCP", ["Agent", "Bare CLI", "Added before", "Added after", "Added"], rows)
    print_table("The MCP server", ["What", "Measured", "Target"], queries(options.runs, options.mb))


if __name__ == "__main__":
    main()

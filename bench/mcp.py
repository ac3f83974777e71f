"""What a parent pays through a running MCP server, in time and in context: `python -m bench.mcp`."""

import argparse
import json
import statistics
import time
from functools import partial
from uuid import uuid4

import psutil
from tests.mcp_client import McpClient

from bench.delegation import AGENTS, bare
from bench.measure import medians, megabytes, ms, print_table
from pisub.testing import Home, script, wait_until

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


def queries(runs):
    with Home() as home:
        began = time.perf_counter()
        with McpClient(home) as parent:
            start_up = time.perf_counter() - began
            for number in range(runs):
                parent.finish(parent("delegate", profile="scout", task=f"Where is walrus {number}?", agent="echo"))
            wait_until(lambda: parent("search", query="walrus")["freshness"] == "current")
            time.sleep(PAUSE)
            assert len(parent("inspect")["runs"]) == len(parent("search", query="walrus")["hits"]) == 10
            times = medians(101, list=lambda: parent("inspect"), search=lambda: parent("search", query="walrus"))
            tools = json.dumps(list(parent.tools().values()), separators=(",", ":"))
            size = len(tools.encode()) + len(parent.greeting["instructions"].encode())
            server = megabytes([psutil.Process(parent.process.pid)])
            everything = megabytes(home.processes())
    return [
        *([f"{name.capitalize()}, with {runs} runs", ms(seconds), "10 ms"] for name, seconds in times.items()),
        ["Schemas and instructions", f"{size:,} bytes", "3,500 bytes"],
        ["Start-up", ms(start_up), ""],
        ["Memory when idle", f"{server:.0f} MB, and {everything - server:.0f} MB for the ready supervisor", ""],
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--agents", nargs="+", default=AGENTS)
    options = parser.parse_args()
    rows = [*(delegation(agent, options.rounds) for agent in options.agents), ["Target", "", "", "", "150 ms"]]
    print_table("Delegation through MCP", ["Agent", "Bare CLI", "Added before", "Added after", "Added"], rows)
    print_table("The MCP server", ["What", "Measured", "Target"], queries(options.runs))


if __name__ == "__main__":
    main()

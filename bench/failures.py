"""How soon a refused model request ends a run, on each real CLI: `python -m bench.failures`."""

from bench.delegation import AGENTS
from bench.measure import print_table
from pisub.testing import Home, script

STATUSES = (401, 429, 500)


def endings(agent):
    """The three run side by side, since they mostly sleep between retries."""
    with Home() as home:
        home.use(agent)
        home.pisub("run", "scout", "A first start unpacks and migrates.", "--agent", agent)
        ids = [home.json("run", "scout", script({"status": s}), "--agent", agent, "--bg")["id"] for s in STATUSES]
        runs = home.json("wait", *ids, code=1)["runs"]
        return [f"`{run['state']}`, {run['ended'] - run['created']:.0f} s" for run in runs]


if __name__ == "__main__":
    rows = [[agent, *endings(agent)] for agent in AGENTS if agent != "echo"]
    print_table("From the launch to the end of a refused run", ["Agent", *STATUSES], rows)

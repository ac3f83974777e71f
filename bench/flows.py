"""What the host adds between a workflow's steps, and how that grows: `python -m bench.flows`."""

import argparse
import statistics
from itertools import pairwise

from bench.measure import ms, print_table
from pisub.testing import Home


def chain(home, steps):
    """A foreground chain on echo: the mean gap between two steps, and the whole launch's time for each step.

    A gap runs from the moment that one child's process is gone to the moment that the next one's attempt is on record.
    """
    run = home.json(
        "chain", "plain: start", *['plain: %%[{"say": "ok"}]%% {previous}'] * (steps - 1), "--agent", "echo"
    )
    attempts = [child["attempts"][0] for child in run["children"]]
    gaps = [after["started"] - before["ended"] for before, after in pairwise(attempts)]
    return statistics.mean(gaps), (run["ended"] - run["created"]) / steps


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    with Home() as home:
        samples = [(*chain(home, 10), *chain(home, 100)) for _ in range(rounds)]
    short_gap, short_step, long_gap, long_step = map(statistics.median, zip(*samples, strict=True))
    rows = [
        ["Between two steps, of 10", ms(short_gap), "under 20 ms"],
        ["Between two steps, of 100", ms(long_gap), "under 20 ms"],
        ["Each step with its echo child, of 10", ms(short_step), ""],
        ["Each step with its echo child, of 100", ms(long_step), ""],
        ["A step of 100 against a step of 10", f"{long_step / short_step:.2f} times", "at most 1"],
    ]
    print_table("Workflows", ["What", "Measured", "Target"], rows)


if __name__ == "__main__":
    main()

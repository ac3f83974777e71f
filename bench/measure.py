"""Times commands, weighs processes and prints the figures."""

import statistics
import time
from contextlib import suppress

import psutil


def seconds(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def medians(rounds, **actions):
    """The median time of each action. They take turns, so that a change in the machine's load hits all alike."""
    times = [[seconds(action) for action in actions.values()] for _ in range(rounds + 1)][1:]
    return dict(zip(actions, map(statistics.median, zip(*times, strict=True)), strict=True))


def megabytes(processes):
    """Their resident memory added up, which counts shared libraries once for each."""
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total / 1e6


def own_processes(home, run_id):
    """What pisub keeps resident for a live run: the supervisor, the guard and the guard's subshell."""
    guard = home.supervisor(run_id).parent()
    return [guard, *guard.children()]


def ms(value):
    return f"{value * 1000:.0f} ms" if abs(value) >= 0.01 else f"{value * 1000:.1f} ms"


def print_table(title, header, rows):
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)

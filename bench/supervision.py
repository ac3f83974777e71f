"""Listing, waiting, idling and many children: `python -m bench.supervision`."""

import argparse
import shutil
import statistics
import time

import pisub
from bench import pi_subagents
from bench.measure import medians, megabytes, ms, own_processes, print_table
from pisub.testing import Home, script


def copy_runs(home, count):
    """Fills the home with finished runs: one that really ran, and copies of it under older ids."""
    original = home.runs_dir / home.json("run", "scout", "Where is the retry logic?", "--agent", "echo")["id"]
    for number in range(count - 1):
        copy = home.runs_dir / f"1a{number:07}"
        copy.mkdir()
        for name in ("request.json", "state.json", "output.md"):
            (copy / name).write_text((original / name).read_text().replace(original.name, copy.name))
        shutil.copy(original / "lock", copy)
    return original.name


def listing(rounds):
    with Home() as few, Home() as many:
        ids = {home: copy_runs(home, count) for home, count in ((few, 10), (many, 10_000))}
        for name, arguments, target in (
            ("`list`", lambda home: ["list"], "1.5"),
            ("`show RUN`", lambda home: ["show", ids[home]], "1.5"),
            ("`show last`", lambda home: ["show", "last"], "1.5"),
            ("`list TEXT` that matches none", lambda home: ["list", "nothing has this"], ""),
        ):
            times = medians(
                rounds, few=lambda a=arguments: few.pisub(*a(few)), many=lambda a=arguments: many.pisub(*a(many))
            )
            figure = f"{ms(times['few'])}, {ms(times['many'])}: {times['many'] / times['few']:.2f} times"
            yield [f"{name} over 10 and 10,000 runs", figure, target and f"{target} times"]


def waiting(rounds):
    def lateness(wait):
        run = home.json("run", "scout", script({"say": "answer", "sleep": 0.6}), "--agent", "echo", "--bg")
        wait(run["id"])
        return time.time() - home.run(run["id"]).ended

    with Home() as home, home.active():
        for name, wait in (
            ("`pisub wait` exits", lambda run: home.pisub("wait", run)),
            ("`wait()` returns", pisub.wait),
        ):
            yield [f"{name} after the end", ms(statistics.median(lateness(wait) for _ in range(rounds))), "50 ms"]


def eight_children(idle_seconds):
    with Home() as home:
        home.use("pi")
        home.write(home.config_dir / "config.toml", "limits.concurrency = 8\n")
        gate = home.gate()
        steps = [f"scout@pi: {script({'say': 'answer', 'hold': gate})}"] * 8
        run_id = home.json("parallel", *steps, "--bg")["id"]
        gate.wait(8)
        time.sleep(1)
        own, everything = own_processes(home, run_id), megabytes(home.processes())
        before = sum(sum(process.cpu_times()[:2]) for process in own)
        time.sleep(idle_seconds)
        used = sum(sum(process.cpu_times()[:2]) for process in own) - before
        yield [
            f"A supervisor of 8 silent children, over {idle_seconds} s",
            f"{used / idle_seconds:.2%} of a core",
            "0.5%",
        ]
        yield ["8 children: pisub's own memory", f"{megabytes(own):.0f} MB", "50 MB"]
        gate.release()
        home.pisub("wait", run_id)
    yield ["8 pi children with the CLIs: pisub", f"{everything:.0f} MB", ""]
    yield ["8 pi children with the CLIs: pi-subagents", f"{pi_subagents.memory_of(8):.0f} MB", ""]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=11)
    rounds = parser.parse_args().rounds
    print_table(
        "Supervision", ["What", "Measured", "Target"], [*listing(rounds), *waiting(rounds), *eight_children(20)]
    )


if __name__ == "__main__":
    main()

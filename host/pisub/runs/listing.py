"""Lists launches a page at a time, reading no more of them than the page needs."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, get_args

from msgspec import Struct

from pisub.errors import PisubError, unknown
from pisub.places import project_root
from pisub.store import Run, RunFolder, State, launch_ids, open_ids
from pisub.store.folder import runs_dir

Order = Literal["attention", "newest", "oldest"]
_OVER = 5


class RunPage(Struct, frozen=True):
    runs: list[Run]
    next: str | None = None


class _Task(Struct):
    task: str


def attention(run: Run) -> int:
    """Lower comes first: a question, a stalled child, a lost run, running, queued, and last those that are over."""
    if any(each.state == "waiting" for each in run.walk()):
        return 0
    return 1 if run.stalled else {"lost": 2, "running": 3, "queued": 4}.get(run.state, _OVER)


def list_runs(
    *,
    states: Sequence[str] = (),
    profile: str | None = None,
    project: Path | str | None = None,
    text: str | None = None,
    order: Order = "attention",
    limit: int = 20,
    cursor: str | None = None,
) -> RunPage:
    """Launches that match every filter. `text` is looked for in the whole task, in any letter case."""
    for state in set(states) - set(get_args(State)):
        raise unknown("state", state, get_args(State))
    if not (after := re.fullmatch(r"(\d)-(\w*)", cursor or "0-")):
        raise PisubError(f"{cursor!r} is not a cursor. Give the `next` of the previous page.")
    root = str(project_root(Path(project).expanduser().resolve())) if project else None
    runs, last = list[Run](), ""
    for rank, folder in _in_order(order, int(after[1]), after[2]):
        with suppress(PisubError):  # a run that is being created or removed, or is damaged, hides no other
            if text and text.casefold() not in folder.request(_Task).task.casefold():
                continue
            run = folder.load()
            if (states and run.state not in states) or root not in (None, run.project):
                continue
            if profile and all(each.profile != profile for each in run.walk()):
                continue
            if len(runs) == limit:
                return RunPage(runs, last)
            runs.append(run)
            last = f"{rank}-{run.id}"
    return RunPage(runs)


def _in_order(order: Order, after_rank: int, after_id: str) -> Iterator[tuple[int, RunFolder]]:
    runs = runs_dir()
    ranks = {}
    for run_id in open_ids() if order == "attention" else ():
        with suppress(PisubError):
            if (rank := attention(RunFolder(run_id, runs).load())) != _OVER:
                ranks[run_id] = rank
    for run_id in sorted(sorted(ranks, reverse=True), key=ranks.__getitem__):
        if ranks[run_id] > after_rank or (ranks[run_id] == after_rank and (not after_id or run_id < after_id)):
            yield ranks[run_id], RunFolder(run_id, runs)
    ids = launch_ids()
    for run_id in reversed(ids) if order == "oldest" else ids:
        passed = after_rank == _OVER and (run_id <= after_id if order == "oldest" else run_id >= after_id)
        if run_id not in ranks and not passed:
            yield _OVER, RunFolder(run_id, runs)

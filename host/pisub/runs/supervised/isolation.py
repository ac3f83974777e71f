"""A run's worktree, from the snapshot to the commit. Git is never interrupted, and the record always leads it."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TypeVar, TypeVarTuple

import anyio
from msgspec.structs import replace

from pisub import worktrees
from pisub.errors import PisubError
from pisub.runs.landing import land_worktree, retargeted
from pisub.runs.supervised.checks import run_check
from pisub.runs.supervised.supervision import Supervision
from pisub.runs.supervised.tracked import Tracked
from pisub.store import Worktree
from pisub.text import one_line

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


async def open_worktree(supervision: Supervision, tracked: Tracked) -> Path:
    """The folder to work in: in the worktree that the run has, or in a new one."""
    origin, worktree = Path(tracked.plan.cwd), tracked.run.worktree
    untouched = not (tracked.run.attempts or tracked.folder.child(1).exists())
    if not (worktree and worktree.status == "unlanded"):
        worktree, untouched = await _git(worktrees.snapshot, origin, tracked.folder.id), True
    worktree = retargeted(worktree)
    tracked.save(worktree=worktree)
    await _git(worktrees.create, worktree)
    cwd = worktrees.folder_in(worktree, origin)
    if untouched and (command := supervision.config.worktree.setup):
        ready = False
        try:
            result = await run_check(supervision, tracked, command, Path(worktree.path), "setup")
            if result.exit_code:
                said = one_line(result.output[-400:], 400)
                raise PisubError(f"The worktree.setup command `{command}` exited with {result.exit_code}: {said}")
            tracked.stage(worktree=await _git(worktrees.mark_prepared, worktree))
            ready = True
        finally:
            if not ready:
                await _drop(tracked, worktree)
    tracked.save(cwd=str(cwd))
    return cwd


@asynccontextmanager
async def litter_ignored(worktree: Worktree) -> AsyncIterator[None]:
    """Files that appear during the block, such as a test report, do not count as the child's work."""
    after = await _git(worktrees.before_check, worktree)
    try:
        yield
    finally:
        await _git(after)


async def commit_work(tracked: Tracked) -> bool:
    """Whether there is any."""
    assert tracked.run.worktree
    message = f"{tracked.run.profile}: {one_line(tracked.run.title, 60)}\n\nThe work of pisub run {tracked.folder.id}."
    return await _git(worktrees.commit, tracked.run.worktree, message)


async def drop_empty(tracked: Tracked) -> None:
    assert tracked.run.worktree
    await _drop(tracked, tracked.run.worktree)


async def land(tracked: Tracked) -> None:
    worktree = tracked.run.worktree
    assert worktree

    def record(landed: Worktree) -> None:
        anyio.from_thread.run_sync(lambda: tracked.save(worktree=landed))

    await _git(land_worktree, worktree, record)
    if (kept := worktrees.kept_folder(worktree)).exists():
        notice = f"Its files that git ignores are in {kept}. `pisub discard {tracked.folder.id}` deletes them."
        tracked.stage(notices=(*tracked.run.notices, notice))


async def _drop(tracked: Tracked, worktree: Worktree) -> None:
    await _git(worktrees.remove, worktree)
    tracked.stage(worktree=replace(worktree, status="empty"))


async def _git(function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    with anyio.CancelScope(shield=True):
        return await anyio.to_thread.run_sync(function, *arguments)
    raise AssertionError("a shielded scope is never cancelled")

"""Shows, lands or discards the work in a run's worktree."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from pisub import worktrees
from pisub.errors import PisubError
from pisub.runs.delegation import require_own
from pisub.store import Run, RunFolder, Worktree, find_run, match_run


def diff_run(run: str, stat: bool = False) -> bytes:
    """What the child changed, or each of a workflow's children. The run may be live."""
    owners = _owners(find_run(run).load(), _is_unlanded, allow_empty=True)
    patches = {owner: worktrees.diff(worktree, stat) for owner, worktree in owners.items()}
    heading = "# Run {}\n" if len(owners) > 1 else ""
    return b"".join(heading.format(owner).encode() + patch for owner, patch in patches.items())


def land_run(run: str) -> Run:
    """Applies the work to the user's files, and returns the run that owned the worktree."""
    with _chosen(run, "land", _is_unlanded) as (folder, worktree):
        land_worktree(retargeted(worktree), lambda landed: _save(folder, landed))
    return folder.load()


def discard_run(run: str) -> Run:
    """Deletes the work, or what a landing left behind, and returns the run that owned the worktree."""
    with _chosen(run, "discard", lambda each: _is_unlanded(each) or worktrees.has_remains(each)) as (folder, worktree):
        worktrees.discard(worktree)
        _save(folder, replace(worktree, status="discarded") if _is_unlanded(worktree) else worktree)
    return folder.load()


def land_worktree(worktree: Worktree, record: Callable[[Worktree], None] = lambda _: None) -> Worktree:
    """Lands the work and removes the worktree. `record` saves the new status in between, which a crash cannot undo."""
    worktrees.land(worktree)
    worktrees.set_aside(worktree)
    landed = replace(worktree, status="landed")
    record(landed)
    worktrees.remove(worktree)
    return landed


def dropped_if_empty(worktree: Worktree) -> Worktree:
    """Removes a worktree that was kept only so that its child could go on."""
    if not _is_unlanded(worktree) or worktrees.commit(worktree, "The work of a stopped pisub run."):
        return worktree
    worktrees.remove(worktree)
    return replace(worktree, status="empty")


def retargeted(worktree: Worktree) -> Worktree:
    """A copy of another run's worktree that is gone belongs to that run's new one, or else to its repository."""
    origin = Path(worktree.repository)
    if origin.parent != Path(worktree.path).parent or origin.exists():
        return worktree
    if not ((owner := match_run(origin.name.partition("-")[0])) and (outer := owner.stored().worktree)):
        return worktree
    return retargeted(replace(worktree, repository=outer.path if Path(outer.path).exists() else outer.repository))


def _is_unlanded(worktree: Worktree) -> bool:
    return worktree.status == "unlanded"


def _save(folder: RunFolder, worktree: Worktree) -> None:
    folder.save(replace(folder.stored(), worktree=worktree))


@contextmanager
def _chosen(typed: str, verb: str, wanted: Callable[[Worktree], bool]) -> Iterator[tuple[RunFolder, Worktree]]:
    """The one worktree that is meant and its owner's folder, while no supervisor can take the launch up again."""
    require_own(folder := find_run(typed))
    with folder.gate():
        run = folder.load()
        owners = _owners(run, wanted)
        # A live workflow may yet verify, land or rerun a child that has ended.
        if (launch := folder.root.load()).live:
            way_out = f"Run `pisub wait {launch.id}` or `pisub stop {launch.id}` first."
            raise PisubError(f"Cannot {verb} while run {launch.id} is {launch.state}. {way_out}")
        if len(owners) > 1 and run.id not in owners:
            raise PisubError(f"Run {run.id} has {len(owners)} worktrees. Choose one to {verb}: {', '.join(owners)}.")
        if launch.state == "lost":  # its child may still be at work there
            from pisub.runs.processes import end_leftovers

            end_leftovers(folder)
        owner, worktree = next(iter(owners.items()))  # a workflow's own comes before its children's
        yield RunFolder(owner), worktree


def _owners(run: Run, wanted: Callable[[Worktree], bool], allow_empty: bool = False) -> dict[str, Worktree]:
    """The wanted worktrees of the run and its children, by run id."""
    every = {each.id: each.worktree for each in run.walk() if each.worktree}
    owners = {owner: worktree for owner, worktree in every.items() if wanted(worktree)}
    statuses = {worktree.status for worktree in every.values()} - {"empty"}
    if owners or (every and not statuses and allow_empty):
        return owners
    if statuses:
        raise PisubError(f"The work of run {run.id} was already {' or '.join(sorted(statuses))}.")
    if every:
        raise PisubError(f"Run {run.id} changed nothing, so its worktree is gone.")
    if (launch := RunFolder(run.id).root.stored()).worktree:
        raise PisubError(f"Run {run.id} shares the worktree of its workflow. Name that instead: {launch.id}.")
    raise PisubError(f"Run {run.id} has no worktree. A run gets one with --worktree.")

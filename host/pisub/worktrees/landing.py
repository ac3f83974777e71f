"""Writes a child's work into the user's files. The plan is saved first, so that a second try finishes the first."""

import os
import stat
from contextlib import suppress
from pathlib import Path, PurePosixPath

import msgspec

from pisub import files
from pisub.errors import PisubError
from pisub.places import state_dir
from pisub.store import Worktree
from pisub.worktrees.bench import Bench
from pisub.worktrees.git import failing_as
from pisub.worktrees.listing import is_real_folder
from pisub.worktrees.plan import Step, make_plan, obstacles
from pisub.worktrees.scratch import delete_folder
from pisub.worktrees.site import Site
from pisub.worktrees.work import current_tree

_Plan = dict[str, dict[bytes, Step]]
"""The steps for a tree of work. A path need not be UTF-8."""


def land(worktree: Worktree) -> list[str]:
    """Applies the work as uncommitted changes, and returns their paths. On a conflict it changes nothing."""
    site, top = Site(worktree), Path(worktree.repository)
    if not site.folder.exists() and not (site.known_common and site.git.commit_of(site.ref)):
        raise PisubError(f"There is no {site.folder} and no branch {worktree.branch} to land. Run `pisub discard`.")
    refusal = failing_as("Nothing was landed", f"The work stays in {site.folder}; land it again once that is settled.")
    with files.locked(state_dir() / "landing.lock"):
        with refusal:
            if not (top / ".git").exists():
                raise PisubError(f"{top} is no longer a git repository.")
            tree = current_tree(site)
            prepared = set(os.fsdecode(site.prepared.read_bytes()).split("\0")) if site.prepared.exists() else set()
            with site.bench(top) as bench:
                steps = _unfinished(site, bench, tree) or make_plan(bench, worktree.base, tree, prepared)
                todo = {path: step for path, step in steps.items() if step.before != step.after}
                _check_writable(top, todo)
                staging = _stage(site, bench, todo)
            plan: _Plan = {tree: {os.fsencode(path): step for path, step in steps.items()}}
            files.replace(site.notes / "plan", msgspec.msgpack.encode(plan))
        with failing_as("Only a part was landed", "Land it again to finish."):
            _apply(top, staging, steps, f".pisub-{site.folder.name}")
    return sorted(steps)


def _unfinished(site: Site, bench: Bench, tree: str) -> dict[str, Step] | None:
    """What remains of an earlier plan, unless the work or the user's files have moved on since."""
    note = site.notes / "plan"
    if not note.exists() or not (plan := msgspec.msgpack.decode(note.read_bytes(), type=_Plan).get(tree)):
        return None
    saved = {os.fsdecode(path): step for path, step in plan.items()}
    now, steps = bench.look_at(saved), {}
    for path, (before, after) in saved.items():
        if now.get(path) not in (before, after):
            return None
        steps[path] = Step(now.get(path), after)
    return None if obstacles(bench.folder, steps) else steps


def _check_writable(top: Path, steps: dict[str, Step]) -> None:
    for folder in {(top / path).parent for path in steps}:
        nearest = next(each for each in (folder, *folder.parents) if each.is_dir())
        if not os.access(nearest, os.W_OK):
            raise PisubError(f"you cannot write in {nearest}.")


def _stage(site: Site, bench: Bench, steps: dict[str, Step]) -> Path:
    """A folder with the new content of every file, so that git's part is over before the first is touched."""
    staging = files.make_private_dir(site.notes) / "landing"
    delete_folder(staging)
    bench.index.unlink(missing_ok=True)
    bench.put({path: step.after for path, step in steps.items() if step.after})
    bench.run("checkout-index", "--all", f"--prefix={staging}/")
    return staging


def _apply(top: Path, staging: Path, steps: dict[str, Step], draft_name: str) -> None:
    deleted = [path for path, step in steps.items() if not step.after]
    for path in deleted:
        if steps[path].before:
            (top / path).unlink()
    for path, step in steps.items():
        if step.after and step.after != step.before:
            _write(staging / path, top / path, draft_name)
    folders = {folder for path in deleted for folder in PurePosixPath(path).parents[:-1]}
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):  # it holds other files
            if is_real_folder(top, str(folder)) and top / folder != Path.cwd():
                (top / folder).rmdir()
    # The worktree is deleted next, so this must be on the disk first.
    for changed in {top / folder for path in steps for folder in PurePosixPath(path).parents}:
        if changed.is_dir():
            files.sync_dir(changed)


def _write(source: Path, target: Path, draft_name: str) -> None:
    import shutil

    target.parent.mkdir(parents=True, exist_ok=True)
    if target.is_dir() and not target.is_symlink():
        for emptied, _, _ in os.walk(target, topdown=False):
            os.rmdir(emptied)
    draft = target.with_name(draft_name)
    draft.unlink(missing_ok=True)
    try:
        if source.is_symlink():
            draft.symlink_to(os.readlink(source))
        else:
            with source.open("rb") as content, open(files.open_private(draft), "wb") as file:
                shutil.copyfileobj(content, file)
                file.flush()
                os.fchmod(file.fileno(), _permissions(source, target))
                os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _permissions(source: Path, target: Path) -> int:
    """The user's own permissions, of which git knows only whether the file is executable."""
    wanted = stat.S_IMODE(source.stat().st_mode)
    if target.is_symlink() or not target.exists():
        return wanted
    mode = stat.S_IMODE(target.stat().st_mode)
    if not (mode ^ wanted) & stat.S_IXUSR:
        return mode
    return mode | (mode & 0o444) >> 2 if wanted & stat.S_IXUSR else mode & ~0o111

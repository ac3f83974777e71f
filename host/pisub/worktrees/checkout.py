"""Makes a worktree from the user's current files, and removes it."""

import os
from itertools import count
from pathlib import Path

from pisub import files
from pisub.errors import PisubError
from pisub.places import state_dir
from pisub.store import Worktree
from pisub.worktrees.bench import open_bench
from pisub.worktrees.git import Git, failing_as, required_repository
from pisub.worktrees.listing import project_files, submodules
from pisub.worktrees.scratch import delete_folder
from pisub.worktrees.site import Site, kept_folder


def snapshot(cwd: Path, run_id: str) -> Worktree:
    """Commits the user's current files, leaving their index and HEAD alone. `create` makes the branch and folder."""
    top = required_repository(cwd, "A worktree")
    git = Git(top)
    with (
        failing_as("Cannot copy your files for a worktree", "Put that right, or have git ignore the file."),
        open_bench(top, git.path("--git-common-dir")) as bench,
    ):
        tree = bench.record(project_files(git), submodules(git))
        head = git.commit_of("HEAD")
        base = bench.commit(tree, [head] if head else [], f"Your files as run {run_id} found them")
    # A resumed run may need a second worktree, which must not pick up what remains of its first.
    parent = state_dir().resolve() / "worktrees"
    names = (f"{run_id}-{number}" if number > 1 else run_id for number in count(1))
    choices = (Worktree(path=str(parent / n), branch=f"pisub/{n}", repository=str(top), base=base) for n in names)
    return next(each for each in choices if not _is_taken(each) and not git.commit_of(f"refs/heads/{each.branch}"))


def create(worktree: Worktree) -> None:
    """Makes the branch and the folder, unless they exist. The folder appears whole or not at all."""
    import shutil

    site = Site(worktree)
    if site.folder.exists():
        return
    with failing_as(f"Cannot make the worktree {site.folder}", "Put that right, and try again."):
        files.replace(files.make_private_dir(site.notes) / "repository", os.fsencode(site.common))
        draft = site.notes / site.admin.name  # git names its own folder after this one
        delete_folder(draft)
        with site.registry_lock():
            _unregister(site)
            if not site.git.commit_of(site.ref):
                site.git.run("update-ref", site.ref, worktree.base, "")
            site.git.run("worktree", "add", "--no-checkout", draft, worktree.branch)
            site.link(draft)
        with site.bench(draft) as bench:
            bench.run("read-tree", site.git.line("rev-parse", site.ref))
            bench.run("checkout-index", "--all", "--index")
            shutil.copy2(bench.index, site.admin / "index")
            bench.index.replace(site.index)
        draft.rename(site.folder)


def folder_in(worktree: Worktree, cwd: Path) -> Path:
    """Where a child that was launched from `cwd` works. A folder that is empty or ignored is made for it."""
    if not cwd.resolve().is_relative_to(worktree.repository):
        raise PisubError(f"{cwd} is outside {worktree.repository}, of which the worktree is a copy. Choose one inside.")
    folder = Path(worktree.path) / cwd.resolve().relative_to(worktree.repository)
    if Path(worktree.path).is_dir():
        with failing_as(f"Cannot work in {folder}", "Launch from another folder."):
            folder.mkdir(parents=True, exist_ok=True)
    return folder


def remove(worktree: Worktree) -> None:
    """Deletes the folder and the branch, whatever they hold."""
    site = Site(worktree)
    with failing_as(f"Cannot remove the worktree {site.folder}", "Put that right, then run `pisub discard`."):
        if os.path.lexists(site.folder):
            # In one step: a folder that a crash left half deleted would look like a child's deletions.
            site.folder.rename(files.make_private_dir(site.notes) / f"removed-{os.urandom(4).hex()}")
        if site.known_common:
            with site.registry_lock():
                _unregister(site)
                # The user may have taken the branch over, in a work tree of their own.
                if f"\nbranch {site.ref}\n" not in site.git.line("worktree", "list", "--porcelain"):
                    site.git.run("update-ref", "--no-deref", "-d", site.ref)
        delete_folder(site.notes)


def discard(worktree: Worktree) -> None:
    """Removes the worktree, and the ignored files that its run's landings kept."""
    remove(worktree)
    for kept in _all_kept(worktree):
        with failing_as(f"Cannot delete {kept}", "Put that right, and try again."):
            delete_folder(kept)


def has_remains(worktree: Worktree) -> bool:
    """Whether `discard` would find anything to delete."""
    return _is_taken(worktree) or bool(_all_kept(worktree))


def _all_kept(worktree: Worktree) -> list[Path]:
    """A resumed run has only its latest worktree on record, and an earlier one may have left files too."""
    latest = kept_folder(worktree)
    first = latest.with_name(latest.name.partition("-")[0])
    return [path for path in (first, *first.parent.glob(f"{first.name}-*")) if path.exists()]


def _is_taken(worktree: Worktree) -> bool:
    site = Site(worktree)
    return any(path.exists() for path in (site.folder, site.notes, kept_folder(worktree)))


def _unregister(site: Site) -> None:
    """Not `git worktree prune`, which would also forget the user's worktrees on a disk that is not mounted."""
    delete_folder(site.admin)
    site.unlock_branch()

"""The child's work: what its folder holds now, whatever it did with git."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from pisub import files
from pisub.errors import PisubError
from pisub.store import Worktree
from pisub.text import one_line
from pisub.worktrees.bench import Bench
from pisub.worktrees.git import Git, failing_as
from pisub.worktrees.ignored import by_products, ignored_work, note_by_products
from pisub.worktrees.listing import GITLINK, nested_repository, project_files, submodules
from pisub.worktrees.site import Site, kept_folder

_IGNORED_SHOWN = 20


def mark_prepared(worktree: Worktree) -> Worktree:
    """Moves the base past whatever the set-up command changed."""
    site = Site(worktree)
    with failing_as("Cannot record what set-up changed", f"The folder is {site.folder}."), _recorded(site) as found:
        bench, tree = found
        base = _commit(site, bench, tree, "What the set-up command changed")
        note_by_products(site, tree)
        added = bench.run("diff-tree", "-r", "-z", "--name-only", "--diff-filter=A", worktree.base, tree)
        files.replace(site.prepared, added)
        bench.index.replace(site.index)
    return replace(worktree, base=base)


def before_check(worktree: Worktree) -> Callable[[], None]:
    """Call it before a verify command, and what it returns afterwards: files that appear in between are not work."""
    site = Site(worktree)
    failure = ("Cannot tell the check's files from the child's", f"Both stay in {site.folder}.")
    with failing_as(*failure):
        tree = current_tree(site)
        work = ignored_work(site, tree)

    def after_check() -> None:
        with failing_as(*failure):
            note_by_products(site, tree, work)

    return after_check


def commit(worktree: Worktree, message: str) -> bool:
    """Commits the folder to the worktree's branch. True if the child left any work, if only in ignored files."""
    site = Site(worktree)
    with failing_as("Cannot commit the child's work", f"It stays in {site.folder}."), _recorded(site) as (bench, tree):
        _commit(site, bench, tree, message)
        return tree != bench.tree_of(worktree.base) or bool(ignored_work(site, tree))


def diff(worktree: Worktree, stat: bool = False) -> bytes:
    """A patch that `git apply` takes, or a summary. It changes nothing, so the child may still be running."""
    site = Site(worktree)
    with failing_as("Cannot read the child's work", f"It is in {site.folder}."):
        try:
            patch, ignored = _compare(site, stat)
        except PisubError:  # git gives up on a file that a live child changes under its hands
            patch, ignored = _compare(site, stat)
    lines = [f"# Ignored by git: {one_line(path, 200)}\n" for path in ignored[:_IGNORED_SHOWN]]
    if ignored:
        lines.append(f"# Landing moves the ignored files ({len(ignored):,}) to {kept_folder(worktree)}\n")
    return os.fsencode("".join(lines)) + patch


def set_aside(worktree: Worktree) -> None:
    """Moves the child's ignored files to `kept_folder`, so that the worktree can be removed."""
    site, kept = Site(worktree), kept_folder(worktree)
    with failing_as("Cannot set the ignored files aside", f"They stay in {site.folder}."):
        # The ignore rules go last: after a crash, a file that had lost its rule would be landed.
        for path in sorted(ignored_work(site, current_tree(site)), key=lambda path: path.endswith(".gitignore")):
            files.make_private_dir((kept / path).parent)
            (site.folder / path).replace(kept / path)


def current_tree(site: Site) -> str:
    with _recorded(site) as (_, tree):
        return tree


def _compare(site: Site, stat: bool) -> tuple[bytes, list[str]]:
    form = ("--stat=120", "--summary") if stat else ("--patch", "--binary")
    with _recorded(site) as (bench, tree):
        return bench.run("diff-tree", "-r", "-M", *form, site.worktree.base, tree), ignored_work(site, tree)


@contextmanager
def _recorded(site: Site) -> Iterator[tuple[Bench, str]]:
    """The tree of the child's files, and a bench that has it as its index. Without a folder, the branch stands in."""
    import shutil

    if not site.folder.is_dir():
        with site.bench(site.common) as bench:
            bench.run("read-tree", site.git.commit_of(site.ref) or site.worktree.base)
            yield bench, bench.line("write-tree")
        return
    with site.bench(site.folder) as bench:
        if site.index.exists():
            shutil.copy2(site.index, bench.index)  # with its time, by which git knows whose times it cannot trust
        else:
            bench.run("read-tree", site.worktree.base)
        place = {"GIT_DIR": site.common, "GIT_WORK_TREE": site.folder}
        paths = project_files(Git(site.folder, {**place, "GIT_INDEX_FILE": bench.index}))
        paths -= by_products(site, paths)
        # The child's own index adds only what it forced in past the ignore rules, so a damaged one is no loss.
        with suppress(PisubError):
            paths.update(Git(site.folder, {**place, "GIT_DIR": site.admin}).fields("ls-files", "-z"))
        pinned = submodules(bench)
        yield bench, _without_mere_checkouts(bench, bench.record(paths, pinned), pinned)


def _without_mere_checkouts(bench: Bench, tree: str, pinned: dict[str, str]) -> str:
    """The tree with each submodule that was only checked out here, and not changed, as a submodule again."""
    for path, pin in pinned.items():
        if inner := nested_repository(bench.folder, path):
            found = bench.object_of(f"{tree}:{path}")
            if found and found == inner.object_of(f"{pin}^{{tree}}"):
                bench.put({path: (GITLINK, pin)})
    return bench.line("write-tree") if pinned else tree


def _commit(site: Site, bench: Bench, tree: str, message: str) -> str:
    """Commits the tree on top of the child's own commits, and puts its folder back on the branch."""
    base, git = site.worktree.base, site.git
    tip = git.commit_of(site.ref) or base
    head = git.commit_of(f"worktrees/{site.admin.name}/HEAD") or tip
    if tip != base and not git.contains(head, tip):
        # It committed, then went elsewhere. Those commits are not in its files, and must outlast the branch.
        git.run("update-ref", f"{site.ref}-left-{tip[:8]}", tip)
    made = bench.commit(tree, [head] if git.contains(head, base) else [base, head], message)
    site.unlock_branch()
    (site.admin / "HEAD.lock").unlink(missing_ok=True)
    git.run("update-ref", "--no-deref", site.ref, made)
    if (site.admin / "commondir").exists():
        files.replace(site.admin / "index", bench.index.read_bytes(), durable=False)
        Git(site.common, {"GIT_DIR": site.admin}).run("symbolic-ref", "HEAD", site.ref)
    return made

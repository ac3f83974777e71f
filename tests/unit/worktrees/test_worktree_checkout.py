import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from pisub import worktrees
from pisub.errors import PisubError
from pisub.worktrees.git import Git


def test_a_worktree_has_the_users_current_files_and_leaves_their_git_state_alone(project):
    project.sh("""
        echo '*.log' > .gitignore; echo 1 | tee gone staged hidden forced.log; git add -f .; git commit -qm More
        echo stashed > staged; git stash -q
        echo staged > staged; git add staged; echo later >> staged; rm gone
        git update-index --assume-unchanged hidden; echo 2 > hidden
        mkdir 'a b'; echo new > 'a b/c d'; chmod +x 'a b/c d'; ln -s nowhere link; echo no > skip.log; mkfifo pipe
    """)
    before, expected = project.git_state(), project.files()
    del expected["skip.log"]
    worktree = worktrees.snapshot(project.top, "one")
    assert project.leftovers() == []
    worktrees.create(worktree)
    assert project.files(worktree.path) == expected
    assert project.sh("git status -sb; git log -1 --format=%s HEAD~", worktree.path) == "## pisub/one\nMore\n"
    assert not worktrees.commit(worktree, "Nothing")
    worktrees.remove(worktree)
    worktrees.remove(worktree)
    assert project.leftovers() == []
    assert project.git_state() == before


@pytest.mark.parametrize(
    "script",
    [
        "rm -rf .git; git init -q",
        "rm -rf .git README.md; git init -q",
        "git checkout -q --detach",
        "rm ~/.gitconfig; git config user.useConfigOnly true",
        "rm -rf .git; git init -q --object-format=sha256; git add .; git commit -qm Start",
        "rm -rf .git; git init -q --separate-git-dir ../apart; git add .; git commit -qm Start",
        "git clone -q --bare . ../bare; rm -rf .git README.md; git -C ../bare worktree add -q ../project",
        "git commit -qm 2 --allow-empty; git clone -q --depth 1 file://$PWD ../cut; rm -rf .git; mv ../cut/.git .",
        "mkdir far; echo 1 > far/f; git add .; git commit -qm Far; git sparse-checkout set --sparse-index near",
        "git update-index --split-index; git config core.splitIndex true",
        "git checkout -qb other; echo 1 > README.md; git commit -qam 1; git checkout -q main;"
        "echo 2 > README.md; git commit -qam 2; git merge other || true",
    ],
    ids=lambda script: script[-40:],
)
def test_every_kind_of_repository_can_be_worked_on_and_reviewed(project, script):
    project.sh(script)
    since = worktrees.review_base(project.top, None)
    reviewed = {change.path for change in worktrees.changes_to_review(project.top, since)}
    assert reviewed == set(project.sh("git status --porcelain | cut -c4-").split())
    worktree = project.start("git status; mkdir new; echo work > new/file")
    assert worktrees.commit(worktree, "Work")
    assert worktrees.land(worktree) == ["new/file"]
    assert project.files() == project.files(worktree.path)
    assert {change.path for change in worktrees.changes_to_review(project.top, since)} == reviewed | {"new/file"}
    worktrees.remove(worktree)
    assert project.leftovers() == []


def test_outside_git_there_is_no_worktree(project):
    folder = project.home.folder("plain")
    assert worktrees.repository(folder) is None
    assert worktrees.repository(project.top / ".git") is None
    with pytest.raises(PisubError, match="needs a git repository"):
        worktrees.snapshot(folder, "one")


def test_a_child_launched_from_a_subfolder_works_in_that_subfolder_even_an_empty_one(project):
    project.sh("mkdir -p src/empty; ln -s project/src ../shortcut")
    cwd = project.home.root / "shortcut/empty"
    worktree = project.start(cwd=cwd)
    assert worktrees.repository(cwd) == project.top
    assert worktrees.folder_in(worktree, cwd) == Path(worktree.path, "src/empty")
    assert Path(worktree.path, "src/empty").is_dir()
    with pytest.raises(PisubError, match="outside"):
        worktrees.folder_in(worktree, project.home.root)


def test_a_worktree_of_a_worktree_lands_in_it_and_outlives_it(project):
    outer = project.start("echo outer > outer")
    inner = project.start("cat outer > inner", cwd=Path(outer.path))
    assert worktrees.land(inner) == ["inner"]
    assert Path(outer.path, "inner").read_text() == "outer\n"
    assert not (project.top / "inner").exists()
    worktrees.remove(outer)
    assert b"+outer" in worktrees.diff(inner)
    with pytest.raises(PisubError, match="no longer a git repository"):
        worktrees.land(inner)
    worktrees.remove(inner)
    assert project.leftovers() == []


def test_a_home_that_is_a_repository_does_not_copy_pisubs_own_state(project):
    project.sh("git init -q", project.home.path)
    project.start(cwd=project.home.path)
    assert set(project.files(project.start(cwd=project.home.path).path)) == {".gitconfig"}


@pytest.mark.parametrize("command", ["update-ref", "worktree", "read-tree", "checkout-index"])
def test_creating_again_finishes_what_a_crash_interrupted(project, monkeypatch, command):
    worktree, run = worktrees.snapshot(project.top, "one"), Git.run

    def crash(git, *arguments, **options):
        output = run(git, *arguments, **options)
        if arguments[0] == command:
            raise KeyboardInterrupt
        return output

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Git, "run", crash)
        worktrees.create(worktree)
    assert worktrees.diff(worktree) == b""
    worktrees.create(worktree)
    project.sh("echo work > README.md", worktree.path)
    worktrees.create(worktree)
    assert project.sh("git status -s", worktree.path) == " M README.md\n"
    worktrees.remove(worktree)
    assert project.leftovers() == []


def test_committed_work_survives_the_loss_of_its_folder(project):
    worktree = project.start("echo work > new")
    worktrees.commit(worktree, "Work")
    shutil.rmtree(worktree.path)
    assert b"+work" in worktrees.diff(worktree)
    worktrees.create(worktree)
    assert worktrees.land(worktree) == ["new"]


def test_a_second_worktree_for_a_run_does_not_take_over_the_first(project):
    first = project.start("echo work > new")
    second = worktrees.snapshot(project.top, "run1")
    assert second.path != first.path and second.branch != first.branch


def test_removal_spares_the_users_other_worktrees_and_a_branch_they_took_over(project):
    project.sh("git worktree add -q ../unmounted; rm -r ../unmounted")
    worktree = project.start("git checkout -q --detach; mkdir -p a/b; touch a/b/c; chmod -R a-w a")
    project.sh(f"git checkout -q {worktree.branch}")
    worktrees.remove(worktree)
    assert not Path(worktree.path).exists()
    assert "unmounted" in project.sh("git worktree list")
    assert project.sh("git log --format=%s") == "Start\n"


def test_a_worktree_can_be_removed_after_its_repository(project):
    worktree = project.start()
    shutil.rmtree(project.top / ".git")
    worktrees.remove(worktree)
    assert not worktrees.has_remains(worktree)


def test_eight_worktrees_at_once_all_land_in_one_file(project):
    project.sh("seq 1 80 > numbers")

    def make(number):
        worktree = worktrees.snapshot(project.top, f"many{number}")
        worktrees.create(worktree)
        file = Path(worktree.path, "numbers")
        file.write_text(file.read_text().replace(f"\n{number}5\n", "\nchanged\n"))
        assert worktrees.commit(worktree, "Work")
        return worktree

    def finish(worktree):
        worktrees.land(worktree)
        worktrees.remove(worktree)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(finish, list(pool.map(make, ["", *range(1, 8)]))))
    assert (project.top / "numbers").read_text().count("changed") == 8
    assert project.leftovers() == []

import os
import random
import sys
from pathlib import Path

import pytest

from pisub import worktrees
from pisub.errors import PisubError
from pisub.worktrees import landing

START = r"""
    seq 30 > text; seq 100 130 > moved; printf '\0a' > binary; ln -s text link; echo 1 | tee gone swap tool
    mkdir -p folder/deep emptied; echo 2 > folder/deep/file; echo 3 > emptied/file; git add .; git commit -qm Files
"""
EVERYTHING = r"""
    echo child >> text; mv moved 'new name'; printf '\0b' > binary; rm link; ln -s binary link; rm gone; chmod +x tool
    rm swap; mkdir swap; echo 4 > swap/file; rm -r folder emptied; echo 5 > folder
    echo 6 | tee -- '-rf' ':(top)*' 'line
break' '"quoted"' 'ünï'
"""


def test_every_kind_of_change_lands_and_the_index_stays(project):
    project.sh(START + "chmod 600 text; chmod 640 tool; echo staged >> README.md; git add README.md")
    before = project.git_state()
    worktree = project.start(EVERYTHING)
    if sys.platform == "linux":  # macOS refuses such a name
        Path(worktree.path, os.fsdecode(b"latin-\xe9")).write_text("7")
    worktrees.commit(worktree, "Work")
    assert worktrees.diff(worktree) and worktrees.diff(worktree, stat=True)
    landed = worktrees.land(worktree)
    assert project.files() == project.files(worktree.path)
    assert not (project.top / "emptied").exists()
    assert [(project.top / name).stat().st_mode & 0o777 for name in ("text", "tool")] == [0o600, 0o750]
    assert project.git_state() == before
    assert worktrees.land(worktree) == landed


def test_the_users_later_changes_are_merged_and_follow_a_rename(project):
    project.sh(START)
    worktree = project.start("echo child >> text; mv moved renamed; chmod +x binary; rm gone; echo same > both")
    project.sh(r"""
        (echo mine; seq 30) > text; chmod +x text; echo mine >> moved; printf '\0mine' > binary
        rm gone; echo same > both; git commit -qam Later; echo other > other
    """)
    worktrees.land(worktree)
    assert project.sh("head -1 text; tail -1 text; tail -1 renamed; cat other") == "mine\nchild\nmine\nother\n"
    assert project.files()["binary"] == (b"\0mine", True)
    assert project.files()["text"][1]
    assert "moved" not in project.files()


@pytest.mark.parametrize(
    ("child", "user", "named"),
    [
        ("echo child >> text", "echo mine >> text", "text"),
        ("echo child >> text", "rm text", "text"),
        ("rm text", "echo mine >> text", "text"),
        ("echo child > new", "echo mine > new", "new"),
        ("echo child > new", "echo new > .gitignore; echo mine > new", "new"),
        (r"printf '\0b' > binary", r"printf '\0c' > binary", "binary"),
        ("ln -sf gone link", "ln -sf tool link", "link"),
        ("mkdir new; touch new/file", "touch new", "new"),
        ("touch new", "mkdir new; touch new/mine", "new/mine"),
        ("touch new", "mkfifo new", "new"),
        ("rm -r folder; touch folder", "touch folder/deep/mine", "folder/deep/mine"),
        ("touch folder/new", "mv folder ../away; ln -s ../away folder", "folder"),
        ("mv moved renamed", "echo mine > renamed", "renamed"),
        ("mv moved renamed; echo child >> renamed", "echo mine >> moved", "moved"),
    ],
)
def test_a_conflict_changes_nothing_and_names_the_files(project, child, user, named):
    project.sh(START)
    worktree = project.start(f"echo fine | tee aaa zzz; rm tool; {child}")
    project.sh(user)
    before = project.files(), project.files(worktree.path)
    with pytest.raises(PisubError, match=f"Nothing was landed: it conflicts with your changes to {named}\\. "):
        worktrees.land(worktree)
    assert (project.files(), project.files(worktree.path)) == before


def test_a_conflict_that_is_settled_in_the_worktree_lands(project):
    worktree = project.start("echo child >> README.md; touch new")
    worktrees.commit(worktree, "Work")
    project.sh(f"echo both >> README.md; cp README.md {worktree.path}")
    assert worktrees.land(worktree) == ["README.md", "new"]


@pytest.mark.parametrize("writes", [0, 3, 8, 11])
def test_landing_again_finishes_what_a_full_disk_interrupted(project, monkeypatch, writes):
    project.sh(START)
    worktree = project.start(EVERYTHING)
    project.sh("echo mine >> moved; (echo mine; seq 30) > text")
    expected = project.files(worktree.path)
    expected["new name"] = project.files()["moved"]
    expected["text"] = (b"mine\n" + expected["text"][0], False)
    write, left = landing._write, iter(range(writes))

    def fill_up(*arguments):
        if next(left, None) is None:
            raise OSError(28, "No space left on device")
        write(*arguments)

    with monkeypatch.context() as patch, pytest.raises(PisubError, match="Only a part was landed: No space"):
        patch.setattr(landing, "_write", fill_up)
        worktrees.land(worktree)
    worktrees.land(worktree)
    assert project.files() == expected


def test_a_link_that_the_child_made_is_never_written_through(project):
    project.sh(START + "mkdir -p ../outside/deep; echo outside > ../outside/deep/file")
    worktree = project.start(f"rm -r folder; ln -s {project.home.root}/outside folder")
    assert worktrees.land(worktree) == ["folder", "folder/deep/file"]
    assert worktrees.land(worktree) == ["folder", "folder/deep/file"]
    assert (project.home.root / "outside/deep/file").read_text() == "outside\n"


@pytest.mark.parametrize("seed", range(6))
def test_any_edits_land_exactly(project, seed):
    dice = random.Random(seed)

    def edits():
        lines = []
        for _ in range(10):
            path = "/".join(dice.choices("ab", k=dice.randint(1, 3)))
            parents = [path[:end] for end in range(1, len(path), 2)]
            lines += [f"[ -d {each} -a ! -L {each} ] || {{ rm -f {each}; mkdir {each}; }}" for each in parents]
            text = f"seq {dice.randint(20, 24)} > {path}"
            lines += [f"rm -rf {path}", dice.choice([text, text, f"{text}; chmod +x {path}", f"ln -s b {path}", ":"])]
        return "\n".join(lines)

    project.sh(f"{edits()}\ngit add .; git commit -qm Files --allow-empty\n{edits()}")
    worktree = project.start()
    assert project.files(worktree.path) == project.files()
    project.sh(edits(), worktree.path)
    worktrees.land(worktree)
    assert project.files() == project.files(worktree.path)

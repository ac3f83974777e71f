import os
import re
from pathlib import Path

import pytest

from pisub import worktrees
from pisub.errors import PisubError


def changed(worktree):
    return re.findall(r"(?m)^diff --git a/\S+ b/(\S+)$", worktrees.diff(worktree).decode())


def test_the_diff_holds_only_the_childs_changes_and_git_applies_it(project):
    project.sh("echo mine >> README.md; echo mine > untracked; seq 30 > old")
    worktree = project.start(r"mv old new; printf '\0\1' > binary; echo child >> README.md")
    project.sh("echo later > untracked")
    assert changed(worktree) == ["README.md", "binary", "new"]
    assert b"old => new" in worktrees.diff(worktree, stat=True)
    assert project.sh("git status -s", worktree.path) == " M README.md\n D old\n?? binary\n?? new\n"
    (project.home.root / "patch").write_bytes(worktrees.diff(worktree))
    project.sh("git apply ../patch; echo mine > untracked")
    assert project.files() == project.files(worktree.path)


def test_an_edit_that_keeps_a_files_size_is_seen_at_once(project):
    worktree = project.start("echo 'B project.' > README.md")
    assert changed(worktree) == ["README.md"]


def test_what_set_up_changed_is_not_the_childs_work(project):
    project.sh("echo .env > .gitignore")
    worktree = worktrees.mark_prepared(project.start("echo 1 | tee made lock .env >> README.md"))
    assert not worktrees.commit(worktree, "Nothing")
    project.sh("echo 2 >> lock", worktree.path)
    assert worktrees.land(worktree) == ["lock"]
    assert (project.top / "lock").read_text() == "1\n2\n"
    assert (project.top / "README.md").read_text() == "A project.\n"


def test_files_that_a_check_made_are_not_work_until_the_child_edits_them(project):
    project.sh("echo '*.log' > .gitignore")
    worktree = project.start("touch new own.log")
    for text in ("first", "the second"):
        after_check = worktrees.before_check(worktree)
        project.sh(f"echo {text} | tee report snapshot check.log", worktree.path)
        after_check()
        assert changed(worktree) == ["new"]
    project.sh("echo child >> snapshot", worktree.path)
    assert worktrees.land(worktree) == ["new", "snapshot"]
    worktrees.set_aside(worktree)
    assert set(project.files(worktrees.kept_folder(worktree))) == {"own.log"}


@pytest.mark.parametrize(
    "script",
    [
        "git add .; git commit -qm Own",
        "git checkout -qb elsewhere; git add .; git commit -qm Own",
        "git checkout -q --detach; git add .; git commit -qm Own",
        "git checkout -q --orphan elsewhere",
        "git add .; git commit -q --amend -m Own",
        "git -C dir init -q",
        "git -C dir init -q; git -C dir add .; git -C dir commit -qm Inner; git add . 2>&1; git commit -qm Own",
        "echo dir > $(git rev-parse --git-path info/exclude); git add -f dir",
        "rm .git",
        "rm .git; git init -q",
        "echo damaged > $(git rev-parse --git-path index)",
        "cd $(git rev-parse --git-dir); touch index.lock HEAD.lock ../../refs/heads/pisub/run1.lock",
    ],
)
def test_the_work_is_committed_whatever_the_child_did_with_git(project, script):
    worktree = project.start(f"mkdir dir; echo work > dir/file; {script}")
    assert worktrees.commit(worktree, "-Work\0")
    assert worktrees.commit(worktree, "Again")
    assert project.sh(f"git show {worktree.branch}:dir/file") == "work\n"
    assert project.sh("git log --format=%s main") == "Start\n"
    assert worktrees.land(worktree) == ["dir/file"]
    worktrees.remove(worktree)
    assert project.leftovers() == []


def test_commits_that_the_child_walked_away_from_keep_a_branch(project):
    worktree = project.start("echo work > file; git add .; git commit -qm Own; git checkout -q --detach HEAD~")
    assert not worktrees.commit(worktree, "Work")
    worktrees.remove(worktree)
    assert project.sh("git log -1 --format=%s --branches='pisub/run1-left-*'") == "Own\n"


def test_a_failed_commit_keeps_the_folder_and_names_it(project):
    worktree = project.start("echo work > file")
    project.sh("mv .git/objects ../objects")
    with pytest.raises(PisubError, match=f"stays in {worktree.path}"):
        worktrees.commit(worktree, "Work")
    project.sh("mv ../objects .git/objects")
    assert worktrees.commit(worktree, "Work")


def test_ignored_files_count_as_work_and_are_kept_but_caches_are_not(project):
    project.sh("printf 'plans\n__pycache__\ntarget\n' > .gitignore")
    worktree = project.start("mkdir __pycache__ target; touch __pycache__/a.pyc target/CACHEDIR.TAG target/a.o")
    assert not worktrees.commit(worktree, "Caches")
    project.sh("mkdir plans; echo idea > plans/a.md", worktree.path)
    assert worktrees.commit(worktree, "Plan")
    assert b"plans/a.md" in worktrees.diff(worktree)
    assert worktrees.land(worktree) == []
    worktrees.set_aside(worktree)
    worktrees.remove(worktree)
    assert project.files(worktrees.kept_folder(worktree)) == {"plans/a.md": (b"idea\n", False)}
    worktrees.discard(worktree)
    assert not worktrees.has_remains(worktree)


def test_work_in_a_submodule_lands_in_it_beside_the_users_own(project):
    project.add_submodule()
    project.sh("echo mine > lib/untracked")
    before = project.git_state()
    worktree = project.start("git submodule update --init; cat lib/untracked >> lib/README.md; touch lib/new")
    assert worktrees.commit(worktree, "Work")
    assert worktrees.land(worktree) == ["lib/README.md", "lib/new"]
    assert project.sh("git -C lib status -s") == " M README.md\n?? new\n?? untracked\n"
    assert project.git_state() == before


def test_a_child_launched_inside_a_submodule_gets_a_worktree_of_that(project):
    project.add_submodule()
    worktree = project.start("echo work > new; git add new; git commit -qm Own", cwd=project.top / "lib")
    assert worktrees.land(worktree) == ["new"]
    assert (project.top / "lib/new").exists()


def test_checking_a_submodule_out_is_not_work(project):
    project.add_submodule()
    project.sh("git submodule -q deinit lib")
    worktree = project.start("git -c protocol.file.allow=always submodule -q update --init; test -f lib/README.md")
    assert not worktrees.commit(worktree, "Nothing")
    project.sh("echo work >> lib/README.md", worktree.path)
    assert worktrees.commit(worktree, "Work")


def test_work_in_a_submodule_that_is_not_checked_out_lands_once_it_is(project):
    project.add_submodule()
    project.sh("git submodule -q deinit lib")
    worktree = project.start("echo work > lib/new")
    assert worktrees.commit(worktree, "Work")
    with pytest.raises(PisubError, match="submodule lib"):
        worktrees.land(worktree)
    project.sh("git submodule -q update --init")
    assert worktrees.land(worktree) == ["lib/new"]


def test_the_users_settings_and_variables_change_nothing(project, monkeypatch):
    project.sh(r"""
        printf 'a\r\nb\r\n' > dos; printf 'a\n$Id$\n' > unix; echo '* text=auto ident -diff' > .gitattributes
        for setting in core.autocrlf=true core.safecrlf=true color.ui=always diff.noprefix=true diff.context=0 \
            diff.external=false diff.renames=false commit.gpgSign=true gpg.program=false commit.template=/none \
            i18n.commitEncoding=utf-16 core.symlinks=false merge.conflictStyle=diff3 diff.orderFile=/none
        do git config --global "${setting%=*}" "${setting#*=}"; done
    """)
    for name in ("DIR", "WORK_TREE", "INDEX_FILE", "OBJECT_DIRECTORY", "EXTERNAL_DIFF", "AUTHOR_DATE", "NAMESPACE"):
        monkeypatch.setenv(f"GIT_{name}", "/none")
    worktree = project.start(r"printf 'c\r\n' >> dos; echo c >> unix; ln -s dos link")
    assert worktrees.commit(worktree, "Work")
    assert b"--- a/dos\n+++ b/dos\n@@ -1,2 +1,3 @@\n a\r\n b\r\n+c\r\n" in worktrees.diff(worktree)
    worktrees.land(worktree)
    assert project.files() == project.files(worktree.path)
    assert (project.top / "unix").read_bytes() == b"a\n$Id$\nc\n"
    assert len(worktrees.changes_to_review(project.top, "HEAD")) == 4


def test_no_hook_filter_or_monitor_ever_runs(project):
    project.add_submodule()
    trap, mark = project.trap()
    arm = f"""
        echo '* filter=trap diff=trap merge=trap' > .gitattributes
        for key in core.fsmonitor filter.trap.clean filter.trap.smudge diff.trap.textconv diff.trap.command \
            merge.trap.driver diff.external gpg.program core.pager; do git config $key {trap}; done
        git config commit.gpgSign true; git config filter.trap.required true
        hooks=$(git rev-parse --git-path hooks); mkdir -p $hooks
        for hook in pre-commit post-commit post-checkout reference-transaction post-index-change; do
            ln -sf {trap} $hooks/$hook; done
    """
    project.sh(f"seq 20 > numbers; echo mine >> README.md; {arm} cd lib; echo mine >> README.md; {arm}")
    worktree = project.start(f"""
        echo child >> numbers; mkdir inner; (cd inner; git init -q; {arm})
        git init -q --bare ../../../../../own; echo "gitdir: $(cd ../../../../../own; pwd)" > .git
        git config core.bare false; {arm}
    """)
    worktrees.snapshot(Path(worktree.path), "inner")
    project.sh("(echo mine; seq 20) > numbers")
    assert worktrees.commit(worktree, "Work")
    assert changed(worktree) == ["inner/.gitattributes", "numbers"]
    worktrees.land(worktree)
    assert "lib/README.md" in [change.path for change in worktrees.changes_to_review(project.top, "HEAD")]
    worktrees.set_aside(worktree)
    worktrees.remove(worktree)
    assert not mark.exists(), mark.read_text()
    project.sh("git status || true")
    assert os.path.exists(mark), "the trap was never armed"

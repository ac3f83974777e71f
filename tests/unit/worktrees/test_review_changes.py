import pytest

from pisub.errors import PisubError
from pisub.worktrees import changes_to_review, review_base


def patches(project, base=None):
    return {change.path: change.patch for change in changes_to_review(project.top, review_base(project.top, base))}


def test_uncommitted_work_comes_file_by_file_with_untracked_files(project):
    project.sh(r"""
        seq 30 > old; echo 1 | tee gone kind; echo '*.log' > .gitignore; git add .; git commit -qm More
        echo staged >> README.md; git add README.md; echo unstaged >> README.md
        mv old 'new b'; rm gone kind; ln -s README.md kind; touch empty skip.log .gitignore; printf '\0' > binary
        mkdir sub; printf 'diff --git a/x b/x\n\351\n' > 'sub/é "q"'
    """)
    before = project.git_state()
    found = {change.path: change.patch for change in changes_to_review(project.top / "sub", "HEAD")}
    assert list(found) == ["README.md", "binary", "empty", "gone", "kind", "new b", 'sub/é "q"']
    assert "+staged\n+unstaged\n" in found["README.md"]
    assert "Binary files" in found["binary"]
    assert "rename from old" in found["new b"]
    assert "deleted file" in found["kind"] and "new file mode 120000" in found["kind"]
    assert found['sub/é "q"'].endswith("+diff --git a/x b/x\n+\ufffd\n")
    assert project.git_state() == before


def test_a_clean_tree_has_nothing_to_review_whatever_its_line_ends(project):
    project.sh("git config core.autocrlf true; rm README.md; git checkout -q .; touch -t 202001010000 README.md")
    assert b"\r\n" in (project.top / "README.md").read_bytes()
    assert patches(project) == {}


def test_a_base_gives_everything_since_the_merge_base(project):
    project.sh("""
        git branch topic; touch theirs; git add .; git commit -qm Theirs; git checkout -q topic
        touch committed; git add .; git commit -qm Mine; touch untracked
    """)
    assert list(patches(project, "main")) == ["committed", "untracked"]


@pytest.mark.parametrize(
    ("base", "complaint"), [("nope", "no branch"), ("--all", "no branch"), ("", "no branch"), ("main", "no history")]
)
def test_an_unusable_base_is_refused(project, base, complaint):
    project.sh("git checkout -q --orphan apart; git commit -qm Apart")
    with pytest.raises(PisubError, match=complaint):
        patches(project, base)


def test_changes_inside_a_submodule_are_reviewed(project):
    project.add_submodule()
    project.sh("cd lib; echo committed >> README.md; git commit -qam Inner; echo new > new")
    found = patches(project)
    assert list(found) == ["lib", "lib/README.md", "lib/new"]
    assert "+++ b/lib/README.md" in found["lib/README.md"]


def test_outside_git_a_review_is_refused(project):
    with pytest.raises(PisubError, match="needs a git repository"):
        changes_to_review(project.home.folder("plain"), None)

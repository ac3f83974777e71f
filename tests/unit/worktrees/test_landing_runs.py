import os

import pytest

from pisub import worktrees
from pisub.errors import PisubError
from pisub.runs.landing import diff_run, discard_run, land_run
from pisub.store import Run, RunFolder


def publish(project, worktree=None, folder=None, **fields):
    folder, top = folder or RunFolder.new(), str(project.top)
    fields = {"state": "succeeded", **fields}
    folder.publish(
        {}, Run(id=folder.id, profile="worker", cwd=top, project=top, created=0, worktree=worktree, **fields)
    )
    return folder


def test_the_commands_show_and_land_the_work_once(project):
    project.sh("echo '*.log' > .gitignore")
    worktree = project.start(r"printf 'a\033[2J\n' > new; echo notes > a.log")
    run, home = publish(project, worktree), project.home
    assert "+a\x1b[2J\n" in home.pisub("diff", "last").stdout
    assert "new | 1 +" in home.json("diff", run.id, "--stat")["diff"]
    assert str(worktrees.kept_folder(worktree)) in home.pisub("land", run.id).stderr
    assert (project.top / "new").exists() and project.leftovers() == []
    assert "already landed" in home.pisub("land", run.id, code=2).stderr
    assert home.json("discard", run.id)["worktree"]["status"] == "landed"
    assert (project.top / "new").exists() and not worktrees.kept_folder(worktree).exists()


def test_a_live_run_shows_its_work_but_keeps_it_until_it_is_lost(project):
    run = publish(project, project.start("echo work > new"), state="running")
    lock = run.take_lock("test")
    assert b"+work" in diff_run(run.id)
    for act in (land_run, discard_run):
        with pytest.raises(PisubError, match=f"pisub stop {run.id}"):
            act(run.id)
    os.close(lock)
    landed = land_run(run.id)
    assert (landed.state, landed.worktree.status) == ("lost", "landed")
    assert (project.top / "new").read_text() == "work\n"


def test_a_conflict_leaves_the_run_unlanded_until_it_is_discarded(project):
    run = publish(project, project.start("echo child > README.md"), state="failed")
    project.sh("echo mine > README.md")
    assert "README.md" in project.home.pisub("land", run.id, code=2).stderr
    assert run.load().worktree.status == "unlanded"
    assert discard_run(run.id).worktree.status == "discarded"
    assert project.leftovers() == []
    with pytest.raises(PisubError, match="already discarded"):
        diff_run(run.id)


def test_a_workflow_shows_all_its_childrens_work_and_lands_one_at_a_time(project):
    flow = publish(project, kind="workflow")
    first, second = (publish(project, project.start(f"touch file{n}"), flow.child(n)) for n in (1, 2))
    patch = diff_run(flow.id).decode()
    assert patch.index(first.id) < patch.index("file1") < patch.index(second.id) < patch.index("file2")
    with pytest.raises(PisubError, match=f"{first.id}, {second.id}"):
        land_run(flow.id)
    discard_run(first.id)
    assert land_run(flow.id).id == second.id
    assert set(project.files()) == {"README.md", "file2"}


def test_a_run_without_a_worktree_of_its_own_says_where_to_look(project):
    with pytest.raises(PisubError, match="--worktree"):
        land_run(publish(project).id)
    flow = publish(project, project.start(), kind="workflow")
    with pytest.raises(PisubError, match=f"Name that instead: {flow.id}"):
        diff_run(publish(project, folder=flow.child(1)).id)


def test_work_that_is_gone_is_never_reported_as_landed(project):
    worktree = project.start("touch new")
    run = publish(project, worktree)
    worktrees.remove(worktree)
    with pytest.raises(PisubError, match="no branch"):
        land_run(run.id)
    assert discard_run(run.id).worktree.status == "discarded"


def test_landings_in_several_processes_lose_no_edit(project):
    project.sh("seq 40 > numbers")
    runs = [publish(project, project.start(f"seq 40 | sed 's/^{n}5$/changed/' > numbers")) for n in ("", 1, 2, 3)]
    processes = [project.home.spawn("pisub", "land", run.id) for run in (*runs, runs[0])]
    assert sorted(process.wait() for process in processes) == [0, 0, 0, 0, 2]
    assert (project.top / "numbers").read_text().count("changed") == 4
    assert project.leftovers() == []

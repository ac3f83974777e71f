"""What `stop`, `discard`, `land` and the launch's own gates mean for a workflow's steps."""

import pytest

from pisub.testing import script, wait_until

ECHO = ("--agent", "echo")
DONE, FAIL = {"say": "done"}, {"status": 500}
LANDS = "Done.\nLAND: It is ready."


def write(path):
    return {"tool": "write", "args": {"path": path, "text": "work"}}


def step(profile, *replies, header="[[steps]]", more=""):
    return f"{header}\nprofile = '{profile}'\ntask = '''{script(*replies)}'''\n{more}\n"


def writers_then_reader(*writers):
    group = "".join(step("worker", *replies, header="[[steps.parallel]]") for replies in writers)
    return f"[[steps]]\n{group}{step('plain', DONE)}"


@pytest.mark.parametrize(
    ("own", "launch", "code"), [("exit 0 # '", "false", 1), ("false", "true", 1), (":", "true", 0)]
)
def test_a_step_with_a_check_of_its_own_must_pass_the_launchs_too(flow, own, launch, code):
    flow(step("worker", write("a"), DONE, more=f'worktree = true\nverify = "{own}"'), "--verify", launch, code=code)


def test_a_workflow_whose_work_was_discarded_takes_no_answer(home):
    steps = f"worker: {script(write('a'), DONE)}", f"plain: {script({'say': 'QUESTION: Which?'}, DONE)}"
    home.pisub("chain", *steps, *ECHO, "--land", "auto", code=3)
    home.pisub("discard", "last")
    assert "was discarded" in home.pisub("answer", "last", "That one.", code=2).stderr
    assert "was discarded" in home.pisub("resume", "last", code=2).stderr


def test_a_queued_step_of_a_resumed_workflow_stays_stopped(home):
    gate = home.gate()
    steps = f"plain: {script({**DONE, 'hold': gate})}", f"worker: {script(write('a'), DONE)}"
    run = home.json("chain", *steps, *ECHO, "--bg")["id"]
    gate.wait()
    home.pisub("stop", run)
    home.pisub("resume", run, "--bg")
    wait_until(lambda: home.run(f"{run}.2").state == "queued")
    home.pisub("stop", f"{run}.2")
    gate.release()
    home.pisub("wait", run, code=1)
    assert [child.state for child in home.run(run).children] == ["succeeded", "stopped"]
    assert not (home.project / "a").exists()


def test_a_failed_steps_work_can_be_landed_after_its_workflows(home, flow):
    run = flow(writers_then_reader([write("a"), DONE], [write("b"), FAIL]), "--worktree", code=1)["id"]
    home.pisub("land", run)
    assert home.git("status", "--short") == "?? a\n"
    home.pisub("land", f"{run}.2")
    assert home.git("status", "--short") == "?? a\n?? b\n"
    assert not home.git("branch", "--list", "pisub/*")


def test_a_resumed_step_is_merged_into_its_workflows_new_worktree(home, flow):
    home.write(".gitignore", "*.log\n")
    gate = home.gate()
    text = writers_then_reader([write("a"), DONE], [write("b"), {**DONE, "hold": gate}])
    run = flow(text, "--worktree", "--bg")["id"]
    gate.wait()
    wait_until(lambda: home.run(f"{run}.1").state == "succeeded")
    first = home.json("stop", run)["worktree"]["path"]
    home.write(f"{first}/kept.log", "It keeps the worktree's name taken.")
    home.pisub("land", run)
    gate.release()
    assert home.json("resume", run)["worktree"]["path"] != first
    assert not (home.project / "b").exists()
    home.pisub("land", run)
    assert (home.project / "b").exists()
    home.pisub("discard", run)
    assert not list(home.runs_dir.parent.glob("kept/*"))


def test_a_first_commit_by_the_worker_hides_nothing_from_review(home):
    folder = home.folder("fresh")
    home.git("init", "-q", cwd=folder)
    commit = {"tool": "shell", "args": {"command": "echo x > a; git add a; git commit -qm First"}}
    workflow = step("worker", commit, DONE) + "[[steps]]\nprofile = 'plain'\ntask = '{diff}'\n"
    run = home.json("flow", home.write(home.root / "f.toml", workflow), *ECHO, "--access", "full", cwd=folder)
    assert "+++ b/a" in run["output"]


@pytest.mark.parametrize("key", ["cwd", "output", "schema"])
def test_a_path_in_an_unknown_users_home_is_refused(home, key):
    workflow = home.write("f.toml", step("plain", DONE, more=f"{key} = '~nobody-here/x'"))
    assert "~nobody-here" in home.pisub("flow", workflow, *ECHO, code=2).stderr


@pytest.mark.parametrize(("options", "status"), [((), "landed"), (("--land", "review"), "unlanded")])
def test_land_review_overrules_steps_that_may_land_their_own_work(home, options, status):
    home.write(home.config_dir / "profiles/auto.md", "---\naccess: write\ntools: child-automatic\n---\nWork.")
    steps = [f"auto: {script(write(path), {'say': LANDS})}" for path in "ab"]
    run = home.json("parallel", *steps, *ECHO, *options)
    assert [child["worktree"]["status"] for child in run["children"]] == [status, status]

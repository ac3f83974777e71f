import shlex

from pisub.testing import script


def calls(*args):
    """The steps of a child that runs pisub in its shell, and answers with what that printed."""
    return {"tool": "shell", "args": {"command": shlex.join(["pisub", *args]) + " 2>&1"}}, {"say": "$RESULT"}


def allow_delegation(home, limits=""):
    home.write(
        home.config_dir / "profiles/lead.md", "---\ndescription: Leads.\naccess: full\ndelegate: true\n---\nLead."
    )
    home.write(home.config_dir / "config.toml", f'agent = "echo"\n[limits]\n{limits}')


def test_a_child_cannot_delegate_from_its_shell(home, echo):
    run = echo.run(*calls("run", "scout", "x", "--agent", "echo"), args=["--access", "full"])
    assert "does not allow it to delegate" in run["output"]
    assert len(home.json("list")["runs"]) == 1


def test_a_child_cannot_restart_or_answer_another_run(echo):
    other = echo.run({"say": "QUESTION: May I?"}, code=3)["id"]
    for command in ("resume", "answer"):
        assert "may not act on it" in echo.run(*calls(command, other, "yes"), args=["--access", "full"])["output"]


def test_a_profile_can_allow_it_to_a_bounded_depth(home, echo):
    allow_delegation(home)
    top = echo.run(*calls("run", "lead", script(*calls("run", "scout", "too deep"))), profile="lead")
    assert "limits.depth" in top["output"]
    assert [run["launched_by"] for run in home.json("list")["runs"]] == [top["id"], None]


def test_the_launches_below_one_run_are_bounded(home, echo):
    allow_delegation(home, "launches = 2")
    launch, answer = calls("run", "scout", "x")
    assert "limits.launches" in echo.run(launch, launch, launch, answer, profile="lead")["output"]
    assert len(home.json("list")["runs"]) == 3


def test_access_never_grows(home, echo):
    allow_delegation(home)
    caller = {"PISUB_RUN": echo.run({"say": "x"}, profile="lead", args=["--access", "read"])["id"]}
    assert "cannot give a child write" in home.pisub("run", "worker", "x", env=caller, code=2).stderr
    assert "--verify" in home.pisub("run", "scout", "x", "--verify", "true", env=caller, code=2).stderr
    assert home.json("run", "scout", "x", env=caller)["state"] == "succeeded"


def test_a_child_cannot_land_discard_or_remove_another_run(home, echo):
    other = echo.run({"tool": "write", "args": {"path": "a", "text": "x"}}, profile="worker", args=["--worktree"])["id"]
    caller = {"PISUB_RUN": echo.run({"say": "x"})["id"]}
    for command in (("land", other), ("discard", other), ("gc", "--older-than", "0s")):
        assert "may not" in home.pisub(*command, env=caller, code=2).stderr
    assert home.run(other).worktree.status == "unlanded"

import re

import pytest

from pisub.cli.app import COMMANDS

NAMES = [name for group in COMMANDS.values() for name in group if name != "hook"]


@pytest.mark.parametrize("name", NAMES)
def test_every_command_has_help_with_an_example_that_fits_80_columns(home, name):
    text = home.pisub(name, "--help", env={"COLUMNS": "80"}).stdout
    assert re.search(rf"Example:.*pisub\s+{name}", text, re.DOTALL)
    assert max(map(len, text.splitlines())) <= 80


def test_the_overview_lists_every_command(home):
    assert sorted(re.findall(r"^  ([a-z]+)  ", home.pisub("--help").stdout, re.MULTILINE)) == sorted(NAMES)


def test_the_shell_completes_profiles_agents_workflows_and_runs(home):
    run_id = home.json("run", "scout", "x", "--agent", "echo")["id"]
    for typed, offered in [
        ("pisub se", {"send", "search", "sessions", "serve"}),
        ("pisub run sc", {"scout"}),
        ("pisub run scout x --agent co", {"codex", "copilot"}),
        ("pisub flow review", {"review-loop"}),
        (f"pisub show {run_id[:2]}", {run_id}),
        ("pisub land la", {"last"}),
    ]:
        asking = {"_PISUB_COMPLETE": "complete_bash", "COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
        assert set(home.pisub(env=asking).stdout.split()) == offered


@pytest.mark.parametrize("command", ["run scout x --agent echo", "search x", "list"])
def test_a_common_command_imports_no_heavy_library(home, command):
    home.pisub(*command.split())
    timed = home.execute("python", "-X", "importtime", "-m", "pisub", *command.split()).stderr
    imported = {line.rpartition("|")[2].strip() for line in timed.splitlines()}
    assert "typer" in imported
    assert not imported & {"anyio", "mcp", "psutil", "pydantic", "rich", "textual", "yaml", "importlib.metadata"}

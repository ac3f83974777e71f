"""Lets a person into a run: its session in the agent's own CLI, or the window of a child that is hosted in tmux."""

from pathlib import Path

from pisub.config import load_config
from pisub.errors import PisubError
from pisub.registry import cli_named
from pisub.runs.delegation import calling_run
from pisub.runs.plan import Plan
from pisub.runs.sessions import session_of
from pisub.runs.tmux import watch_command
from pisub.store import Run, RunFolder, find_run


def attach_command(run: str) -> tuple[list[str], Path, dict[str, str]]:
    """The arguments, folder and whole environment of the program to run at the person's terminal."""
    if caller := calling_run():
        raise PisubError(f"This is run {caller.id}. Only a person may attach, since the CLI would have their access.")
    child = _meant(find_run(run).load())
    if child.live and (watching := watch_command(RunFolder(child.id))):
        return watching
    if child.live and (job := RunFolder(child.id).request(Plan).job) and job.tmux:
        raise PisubError(f"Run {child.id} is {child.state}, and has no window just now. Try again in a moment.")
    if child.live:
        raise PisubError(
            f"Run {child.id} is still {child.state}, and its session can have only one writer. "
            f"Follow it with `pisub logs -f {child.id}`, or stop it first."
        )
    cwd = _folder(child)
    config = load_config(Path(RunFolder(child.id).root.request(Plan).cwd))
    session = session_of(child, config)
    cli = cli_named(session.agent, config)
    if not (args := cli.agent.resume_args(session.id, Path(session.journal))):
        raise PisubError(f"{cli.name} cannot open a session for a person. Use `pisub resume {child.id} TASK` instead.")
    return [cli.require_program(), *args], cwd, {**cli.env, "PWD": str(cwd)}


def _meant(run: Run) -> Run:
    """The run itself, or the one child of a workflow that is asking or at work."""
    for state in ("waiting", "running"):
        if len(found := [child for child in run.children if child.state == state]) == 1:
            return found[0]
    if run.children:
        raise PisubError(f"{run.id} is a workflow. Name one of its children: {', '.join(c.id for c in run.children)}.")
    return run


def _folder(run: Run) -> Path:
    """Where the child worked. Once its worktree has gone, the folder that the worktree was made from."""
    for path in (run.cwd, RunFolder(run.id).root.request(Plan).cwd):
        if Path(path).is_dir():
            return Path(path)
    raise PisubError(f"The run's folder {run.cwd} is gone. Restore it, or --fork the run into another one.")

"""Finds the native session that a user means."""

import os
import time
from collections.abc import Sequence

from pisub.agents import Session
from pisub.agents.parent import JOURNAL_LAG_SECONDS
from pisub.config import Config
from pisub.errors import PisubError
from pisub.registry import Cli, all_clis, cli_named
from pisub.store import Run, match_run


def find_session(typed: str, config: Config) -> Session:
    """From a session id, a run, `last`, or `parent`: the agent whose shell started this process."""
    if typed == "parent":
        return _calling_session(config)
    if folder := match_run(typed):
        return session_of(folder.load(), config)
    for cli in all_clis(config):
        if session := cli.session(typed):
            return session
    raise PisubError(f"Unknown session or run {typed!r}. `pisub sessions` and `pisub list` show them.")


def session_of(run: Run, config: Config) -> Session:
    if run.kind == "workflow":
        raise PisubError(f"{run.id} is a workflow, and has no session. Name one of its children, such as {run.id}.1.")
    if not (run.agent and run.session_id):
        raise PisubError(f"Run {run.id} has no session: its agent has not started one. See `pisub show {run.id}`.")
    if session := cli_named(run.agent, config).session(run.session_id):
        return session
    raise PisubError(f"{run.agent} has no journal of session {run.session_id}, from run {run.id}. Start a fresh child.")


def revealed_session(revealed: Sequence[tuple[Cli, str]]) -> Session:
    """The session that is making a tool call now. A new one's journal may not be there yet."""
    deadline = time.monotonic() + JOURNAL_LAG_SECONDS
    while not (found := [session for cli, session_id in revealed if (session := cli.session(session_id))]):
        if time.monotonic() > deadline:
            cli, session_id = revealed[0]
            raise PisubError(f"{cli.name} has no journal of the calling session {session_id!r}. Start a fresh child.")
        time.sleep(0.02)
    return max(found, key=lambda session: os.stat(session.journal).st_mtime)


def _calling_session(config: Config) -> Session:
    revealed = [(cli, found) for cli in all_clis(config) if (found := cli.agent.calling_session(os.environ))]
    if not revealed:
        raise PisubError("No calling agent revealed its session. Name a session or a run instead.")
    return revealed_session(revealed)

"""Every hook that a plugin can implement. Mark each with `@hookimpl` in a module of the entry-point group `pisub`."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import pluggy
from msgspec import Struct

from pisub.agents.agent import Agent

hookspec = pluggy.HookspecMarker("pisub")
hookimpl = pluggy.HookimplMarker("pisub")


class FrameBlock(Struct, frozen=True):
    """Text that is added once to what a child is told, when a message matches `trigger` in any letter case."""

    name: str
    trigger: str
    """A regular expression."""
    text: str


class RunEvent(Struct, frozen=True, kw_only=True):
    """A run changed its state, or has been silent for too long."""

    run_id: str
    state: str
    stalled: bool
    profile: str
    agent: str | None
    title: str
    error: str | None


@hookspec
def pisub_agents() -> Iterable[Agent]:
    """The agent CLIs that this plugin describes."""
    return ()


@hookspec
def pisub_profile_folders() -> Iterable[Path]:
    """Folders of `NAME.md` profiles. They rank above the bundled ones and below the user's."""
    return ()


@hookspec
def pisub_prompt_folders() -> Iterable[Path]:
    """Folders of `NAME.md` prompt templates and `NAME.toml` workflows, ranked like profiles."""
    return ()


@hookspec
def pisub_frame_blocks() -> Iterable[FrameBlock]:
    """Blocks of guidance that a task can trigger."""
    return ()


@hookspec
def pisub_commands() -> Mapping[str, Callable[..., None]]:
    """Further `pisub NAME` commands, as functions in typer's style. A built-in name cannot be taken."""
    return {}


@hookspec
def pisub_run_event(event: RunEvent) -> None:
    """Called in the supervisor, off its main thread, for notifications. It cannot change the run."""

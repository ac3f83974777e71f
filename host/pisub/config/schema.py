"""Every setting, with its default. Durations are written as `10m` and held as seconds."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from pisub.agents import Access

Count = Annotated[int, Meta(ge=1)]


class _Table(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class AgentSettings(_Table, frozen=True):
    """`[agents.NAME]`: how to start one CLI."""

    path: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}


class Limits(_Table, frozen=True):
    concurrency: Count = 4
    """Children of one launch that run at once."""
    group: Count = 8
    """Children in one parallel group."""
    depth: Count = 2
    """Levels of children, where profiles let children delegate."""
    launches: Count = 16
    """Runs that all the children below one launch may start."""
    output: Count = 50_000
    """Characters of a result that are shown; the rest stays in a file."""


class WorktreeSettings(_Table, frozen=True):
    setup: str | None = None
    """A shell command that runs in each new worktree before the child does."""


class ParentPolicy(_Table, frozen=True):
    """`[parents]`: the most that a model may ask for through MCP, or a paired device through the web page."""

    access: Access = "write"
    verify: tuple[str, ...] = ()
    """The verify commands that it may name."""
    auto_land: bool = False
    worktree: bool = True
    """Its writers work in worktrees."""
    folders: tuple[str, ...] = ()
    """Where it may start children besides its own project."""
    all_history: bool = False


class Config(_Table, frozen=True):
    version: int = 1
    agent: str | None = None
    timeout: float = 3600
    stall: float = 600
    """How long a child may be silent before it needs attention."""
    limits: Limits = Limits()
    worktree: WorktreeSettings = WorktreeSettings()
    parents: ParentPolicy = ParentPolicy()
    agents: dict[str, AgentSettings] = {}
    profiles: dict[str, dict[str, Any]] = {}
    """`[profiles.NAME]`: single fields that override a profile's own."""

"""Each agent, and what it can do on this machine."""

from msgspec import Struct

from pisub.agents import Access
from pisub.config import Config
from pisub.doctor.versions import Version, versions
from pisub.registry import Cli, all_clis


class AgentInfo(Struct, frozen=True, kw_only=True):
    name: str
    installed: bool
    path: str | None
    version: str | None
    tested_version: str | None
    access: tuple[Access, ...]
    shell: bool
    """A `write` child has a shell, which the CLI confines."""
    shell_access: tuple[Access, ...]
    """Every level at which a child has a shell."""
    web: bool
    fork: bool
    steer: bool
    mcp: bool
    efforts: tuple[str, ...] | None
    max_prompt: int
    label: str | None
    gaps: tuple[str, ...]


def list_agents(config: Config) -> list[AgentInfo]:
    """Every known agent, installed or not, the preferred ones first."""
    clis = all_clis(config)
    known = versions(clis)
    return [_describe(cli, known.get(cli.name, Version())) for cli in clis]


def _describe(cli: Cli, version: Version) -> AgentInfo:
    can = cli.capabilities
    return AgentInfo(
        name=cli.name,
        installed=bool(cli.program),
        path=cli.program,
        version=version.number,
        tested_version=cli.agent.tested_version,
        access=can.access,
        shell="write" in can.shell,
        shell_access=can.shell,
        web=can.web,
        fork=can.fork,
        steer=can.steer,
        mcp=can.mcp,
        efforts=can.efforts,
        max_prompt=can.max_prompt,
        label=cli.agent.label or None,
        gaps=can.gaps,
    )

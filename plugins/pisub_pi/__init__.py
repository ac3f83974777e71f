"""pi as a pisub agent."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pisub.agents import Agent, Capabilities, Command, Env, Files, Finding, Host, Parser, Request, hookimpl

if TYPE_CHECKING:
    from pisub.agents.parent import Parent
    from pisub.agents.profiles import ProfileFormat


class Pi(Agent):
    name = "pi"
    program = "pi"
    install_hint = "npm install -g @earendil-works/pi-coding-agent"
    login_hint = "pi auth login PROVIDER"
    tested_version = "1.11.0"
    rank = 60
    session_variables = (
        "PI_SESSION_ID",
        "PI_SESSION_FILE",
        "PI_PROVIDER",
        "PI_MODEL",
        "PI_REASONING_LEVEL",
        "PI_CODING_AGENT",
        "AI_AGENT",
    )

    def capabilities(self, env: Env) -> Capabilities:
        return Capabilities(
            access=("read", "write", "full"),
            shell_optional=True,
            fork=True,
            mcp=True,
            steer=True,
            guards_git=True,
            efforts=("off", "minimal", "low", "medium", "high", "xhigh", "max"),
            gaps=(
                "pi has no sandbox, so only a child with full access has a shell.",
                "A child can read any file that you can, and your own pi extensions run with your rights.",
            ),
        )

    def prepare(self, request: Request, host: Host) -> Command:
        from pisub_pi.launch import command

        return command(request, host)

    def journals(self, env: Env) -> Sequence[Files]:
        from pisub_pi.folders import session_folders

        # Extensions keep their subagents' sessions in deeper folders.
        return [Files(folder=folder, patterns=("**/*.jsonl",), parser=_parser) for folder in session_folders(env)]

    def locate(self, session_id: str, env: Env) -> Path | None:
        from pisub_pi.folders import locate

        return locate(session_id, env)

    def calling_session(self, env: Env) -> str | None:
        return env.get("PI_SESSION_ID")

    def resume_args(self, session_id: str, journal: Path) -> Sequence[str]:
        return ["--session", str(journal)]

    def diagnose(self, env: Env) -> Iterable[Finding]:
        from pisub_pi.checkup import findings

        return findings(env)

    def profile_format(self) -> "ProfileFormat":
        from pisub_pi.profiles import FORMAT

        return FORMAT

    def parent(self) -> "Parent":
        from pisub_pi.parent import PARENT

        return PARENT


def _parser(path: Path) -> Parser:
    from pisub_pi.journal import parser

    return parser(path)


@hookimpl
def pisub_agents() -> Iterable[Agent]:
    return [Pi()]

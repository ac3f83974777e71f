"""The plugin for pi, the coding agent."""

from collections.abc import Sequence
from pathlib import Path

from pisub.agents import Agent, Capabilities, Command, Env, Files, Host, Journals, Parser, Request, hookimpl


class Pi(Agent):
    name = "pi"
    program = "pi"
    install_hint = "npm install -g @earendil-works/pi-coding-agent"
    login_hint = "pi, then /login"
    tested_version = "1.11.0"
    rank = 60

    def capabilities(self, env: Env) -> Capabilities:
        return Capabilities(access=("read", "write", "full"), fork=True, mcp=True, steer=True)

    def prepare(self, request: Request, host: Host) -> Command:
        from pisub_pi.launch import command

        return command(request, host)

    def journals(self, env: Env) -> Sequence[Journals]:
        from pisub_pi.folders import session_folders

        # Extensions keep their subagents' sessions in deeper folders.
        return [Files(folder=folder, patterns=("**/*.jsonl",), parser=_parser) for folder in session_folders(env)]


def _parser(path: Path) -> Parser:
    from pisub_pi.journal import parser

    return parser(path)


@hookimpl
def pisub_agents() -> list[Agent]:
    return [Pi()]

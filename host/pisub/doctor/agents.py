"""Findings about the agent CLIs."""

import re
from collections.abc import Iterator
from typing import Literal

from pisub.agents import Finding
from pisub.config import Config
from pisub.doctor.versions import Version
from pisub.errors import PisubError
from pisub.registry import Cli, default_cli
from pisub.registry.plugins import blaming


def check_default(config: Config) -> Iterator[Finding]:
    try:
        cli = default_cli(config)
        cli.require_program()
        yield Finding("ok", f"With no agent named, {cli.name} is used.")
    except PisubError as error:
        yield from_error(error)


def check_cli(cli: Cli, version: Version | None) -> Iterator[Finding]:
    agent = cli.agent
    if version is None:
        try:
            cli.require_program()
        except PisubError as error:
            yield from_error(error, "problem" if cli.settings.path else "ok")
        return
    if version.number:
        yield _compare(cli, version.number)
    else:
        how = f": `{agent.install_hint}`" if agent.install_hint else "."
        yield Finding("problem", f"{cli.program} {version.error}", f"Repair or reinstall it{how}")
    can = cli.capabilities
    if "write" in can.access and "write" not in can.shell and can.shell_fix:
        yield Finding("warning", "A `write` child has no shell.", f"To give it one, {can.shell_fix}.")
    with blaming(cli.name, "failed in diagnose"):
        yield from agent.diagnose(cli.env)


def from_error(error: object, level: Literal["ok", "warning", "problem"] = "problem") -> Finding:
    """An error's first sentence says what is wrong, and the rest what to do."""
    text, stop, fix = str(error).partition(". ")
    return Finding(level, text + stop.strip(), fix)


def _compare(cli: Cli, number: str) -> Finding:
    tested, found = cli.agent.tested_version, f"Version {number}, at {cli.program}."
    if cli.agent.label:
        found += f" Note: {cli.agent.label.rstrip('.')}."
    if tested in (None, number):
        return Finding("ok", found)
    if _ordinal(number) < _ordinal(tested or ""):
        how = f": `{cli.agent.install_hint}`" if cli.agent.install_hint else "."
        return Finding("warning", f"{found} It is older than the tested {tested}.", f"Upgrade it{how}")
    fix = f"If a run fails, upgrade pisub, go back to {tested}, or set `agents.{cli.name}.args` with `pisub config`."
    return Finding("warning", f"{found} It is newer than the tested {tested}.", fix)


def _ordinal(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version.partition("-")[0])]

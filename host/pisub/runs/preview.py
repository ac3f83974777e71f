"""What a launch would do, for `--dry-run`."""

import tempfile
from pathlib import Path

from msgspec import Struct

from pisub.agents import Access
from pisub.config import Config, load_config
from pisub.registry import cli_named
from pisub.runs.briefing import has_shell, request_for, with_handover
from pisub.runs.options import Options
from pisub.runs.plan import Plan, Terms
from pisub.runs.resolve import plan_child, working_folder
from pisub.runs.workshop import Workshop
from pisub.store import Route


class Preview(Struct, frozen=True, kw_only=True):
    profile: str
    agent: str
    model: str | None
    effort: str | None
    access: Access
    shell: bool
    cwd: str
    fork: str | None
    fallback: tuple[Route, ...]
    terms: Terms
    side_commands: list[list[str]]
    command: list[str]
    variables: list[str]
    """The names that are set for the child. Their values may be secret."""
    prompt: str
    notices: tuple[str, ...]


def preview(profile: str, task: str, options: Options) -> Preview:
    config = load_config(working_folder(options))
    return preview_plan(plan_child(profile, task, options, config), config)


def preview_plan(plan: Plan, config: Config) -> Preview:
    job = plan.job
    assert job
    route, *fallback = job.routes
    cli = cli_named(route.agent, config)
    task = with_handover(plan.task, job.handoff, cli, config) if job.handoff else plan.task
    request = request_for(job, route, cli, Path(plan.cwd), task)
    with tempfile.TemporaryDirectory(prefix="pisub-") as scratch:
        workshop = Workshop(cli, request.cwd, Path(scratch), {}, dry_run=True)
        command = workshop.prepare(request, cli.agent.terminal() if job.tmux else None)
    return Preview(
        profile=job.profile,
        agent=cli.name,
        model=route.model,
        effort=route.effort,
        access=job.access,
        shell=has_shell(job, cli),
        cwd=plan.cwd,
        fork=job.fork.id if job.fork else None,
        fallback=tuple(fallback),
        terms=plan.terms,
        side_commands=workshop.side_commands,
        command=workshop.argv(command.args),
        variables=sorted({*cli.settings.env, *(name for name, value in command.env.items() if value is not None)}),
        prompt=request.prompt,
        notices=plan.notices,
    )

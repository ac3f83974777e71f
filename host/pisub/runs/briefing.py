"""What a job's child is told on a given CLI."""

from pathlib import Path

import msgspec
from msgspec import Struct

from pisub import frames
from pisub.agents import Request, Session
from pisub.config import Config
from pisub.errors import PisubError
from pisub.registry import Cli, cli_named
from pisub.runs.plan import Job
from pisub.store import Route, RunFolder

SERVER_NAME = "pisub"
_HANDOVER_BYTES = 200_000  # about 50,000 tokens, which leaves any current model room to work


def has_shell(job: Job, cli: Cli) -> bool:
    return job.access in cli.capabilities.shell and (job.shell or not cli.capabilities.shell_optional)


def frame_for(job: Job, cli: Cli) -> frames.Frame:
    briefing = frames.Briefing(
        role=job.role,
        access=job.access,
        shell=has_shell(job, cli),
        forked=job.fork is not None and job.fork.agent == cli.name,
        delegate=job.delegate,
        verdict=job.verdict,
        schema=job.schema,
    )
    return frames.compose(briefing)


def request_for(job: Job, route: Route, cli: Cli, cwd: Path, task: str, resume: Session | None = None) -> Request:
    request = Request(
        task=task,
        role=frame_for(job, cli).text,
        cwd=cwd,
        access=job.access,
        model=route.model,
        effort=route.effort,
        shell=job.shell,
        web=job.web,
        readable=tuple(map(Path, job.readable)),
        fork=job.fork if job.fork and job.fork.agent == cli.name and not resume else None,
        resume=resume,
        trusted=job.trusted,
        extra_args=cli.settings.args,
    )
    size, most = len(utf8(request.prompt, "The task")), cli.capabilities.max_prompt
    if size > most:
        raise PisubError(
            f"The prompt has {size:,} bytes, and {cli.name} takes {most:,} at most. "
            "Put the long part in a file and name the file in the task."
        )
    return request


def check_task(job: Job, task: str, config: Config) -> None:
    """Refuses a task that is empty, or that one of the job's CLIs could not take."""
    if not task.strip():
        raise PisubError("The task is empty. Say what the child should do, or give `-` to read standard input.")
    for route in job.routes:
        request_for(job, route, cli_named(route.agent, config), Path(), task)


def with_handover(task: str, session: Session, cli: Cli, config: Config) -> str:
    """The task, after as much of that session's visible text as `cli` has room for."""
    from pisub.journals import conversation

    room = min(_HANDOVER_BYTES, (cli.capabilities.max_prompt - len(task.encode())) // 2)
    earlier = conversation(cli_named(session.agent, config), session)
    return f"{frames.handover(session.agent, earlier, room)}\n\n{task}"


def utf8(text: str, what: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise PisubError(f"{what} is not valid UTF-8. Convert it first.") from None


class Prompt(Struct, frozen=True):
    """What one attempt was told."""

    frame: str
    task: str


def prompt_of(folder: RunFolder, attempt: int) -> Prompt:
    return msgspec.json.decode(folder.attempt_file(attempt, "prompt.json").read_bytes(), type=Prompt)

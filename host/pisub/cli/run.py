"""`pisub run`."""

from typing import Annotated

import typer
from msgspec.structs import replace

from pisub.cli import completion
from pisub.cli.foreground import follow_through
from pisub.cli.launching import Background, DryRun, free_text, with_launch_options
from pisub.cli.output import Json
from pisub.runs.launch import launch
from pisub.runs.options import Options
from pisub.store import Run


@with_launch_options
def run(
    profile: Annotated[
        str, typer.Argument(metavar="PROFILE", help="See `pisub profiles`.", autocompletion=completion.profiles)
    ],
    task: Annotated[str, typer.Argument(metavar="TASK", help="What to do; `-` reads standard input.")],
    options: Options,
    bg: Background = False,
    dry_run: DryRun = False,
    json: Json = False,
) -> int:
    """Run one child, and print its answer.

    Ctrl-C stops it. If this command ends in any other way, the run goes on.

    Example: `pisub run scout "Where is the retry logic?" --agent codex`
    """
    task = free_text(task)
    if dry_run:
        from pisub.cli.preview import print_preview
        from pisub.runs.preview import preview

        print_preview(preview(profile, task, options), json)
        return 0
    return follow_through(lambda: _launch(profile, task, options), bg=bg, json=json)


def _launch(profile: str, task: str, options: Options) -> Run:
    started = launch(profile, task, options)
    if not (options.tmux and started.live):
        return started
    from pisub.runs.tmux import how_to_watch

    return replace(started, notices=(*started.notices, how_to_watch(started.id)))

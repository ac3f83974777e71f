"""What the history commands share: their filters, and the progress of catching up."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from pisub.cli.output import say
from pisub.errors import PisubError

if TYPE_CHECKING:
    from pisub.history import Freshness, Progress

AgentFilter = Annotated[str | None, typer.Option("--agent", metavar="A", help="Only this agent.")]
Project = Annotated[str | None, typer.Option("--project", metavar="DIR", help="Only sessions in or below DIR.")]
Since = Annotated[str | None, typer.Option("--since", metavar="T", help="Such as 2h, 7d or 2026-03-01.")]
Until = Annotated[str | None, typer.Option("--until", metavar="T", help="Only what came before that.")]
RunFilter = Annotated[str | None, typer.Option("--run", metavar="RUN", help="Only this run and its children.")]
Runs = Annotated[bool, typer.Option("--runs", help="Only the children that pisub started.")]
NoRefresh = Annotated[bool, typer.Option("--no-refresh", help="Answer at once from the index as it is.")]

_QUIET = 0.3
_REDRAW, _LOG = 0.1, 5.0


def moment(typed: str | None) -> float | None:
    """A duration before now, or a local date with or without a time."""
    if typed is None:
        return None
    from pisub.durations import parse_duration

    try:
        return datetime.fromisoformat(typed).timestamp() if "-" in typed else time.time() - parse_duration(typed)
    except (ValueError, OverflowError, PisubError):
        raise PisubError(f"{typed!r} is not a duration or a date. Write it like 2h, 7d or 2026-03-01.") from None


@contextmanager
def indexing() -> Iterator["Progress"]:
    """Shows progress once catching up takes a while: on one line at a terminal, else a line now and then."""
    live, due, drawn = sys.stderr.isatty(), time.monotonic() + _QUIET, False

    def show(done: int, total: int) -> None:
        nonlocal due, drawn
        if (now := time.monotonic()) < due:
            return
        due, drawn = now + (_REDRAW if live else _LOG), live
        line = f"Indexing journals: {done * 100 // total}% of {total / 1e6:,.0f} MB" if total else "Indexing journals"
        print(f"\r{line}\x1b[K" if live else line, end="" if live else "\n", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if drawn:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def footnotes(freshness: "Freshness", following: str | None = None) -> None:
    sys.stdout.flush()
    if following:
        say(f"More: --cursor {following}", "dim")
    if freshness == "catching_up":
        say("The index is behind the journals. `pisub index` catches up.", "yellow")
    elif freshness == "degraded":
        say("Some records could not be read. `pisub index` says which.", "yellow")


def when(seconds: float | None) -> str:
    try:
        return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds)) if seconds else "undated"
    except (OverflowError, ValueError, OSError):
        return "undated"

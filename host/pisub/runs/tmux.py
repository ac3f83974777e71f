"""A child's place in tmux: whether it can have one, and how a person gets there."""

import os
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from pisub.agents import Access
from pisub.errors import PisubError
from pisub.registry import Cli
from pisub.store import RunFolder

if TYPE_CHECKING:
    from pisub.agents.terminal import Terminal

ADDRESS_FILE = "window.json"
"""It is in the attempt's scratch folder for as long as there is a window."""


class Address(Struct, frozen=True):
    socket: str
    """A path from the scratch folder, whose own path may be too long for a socket."""
    pane: str


def tmux_program() -> str:
    if program := shutil.which("tmux"):
        return os.path.abspath(program)
    raise PisubError("--tmux needs tmux, which is not installed. Install it, or leave out --tmux.")


def users_socket() -> str | None:
    """The socket of the server that this process was started in."""
    return os.environ.get("TMUX", "").rsplit(",", 2)[0] or None


def checked_terminal(cli: Cli, access: Access, cwd: Path) -> "Terminal":
    if not (terminal := cli.agent.terminal()):
        raise PisubError(f"{cli.name} cannot be hosted in tmux. Leave out --tmux, or use another --agent.")
    tmux_program()
    terminal.check(access, cwd, cli.env)
    return terminal


def check_length(cli: Cli, text: str) -> None:
    if (terminal := cli.agent.terminal()) and len(text) > terminal.max_message:
        raise PisubError(
            f"The text has {len(text):,} characters, and {cli.name} takes {terminal.max_message:,} at most in tmux. "
            "Put the long part in a file and name the file."
        )


def window_name(run_id: str) -> str:
    return f"pisub-{run_id.replace('.', '-')}"


def how_to_watch(run_id: str) -> str:
    if users_socket():
        return f"Its tmux window is {window_name(run_id)}. `pisub attach {run_id}` switches to it."
    return f"It runs in tmux. Watch it or type to it with `pisub attach {run_id}`; Ctrl-b d leaves it running."


def watch_command(folder: RunFolder) -> tuple[list[str], Path, dict[str, str]] | None:
    """What brings the run's window to this terminal, if it has one now."""
    scratch = folder.path / "scratch"
    try:
        address = msgspec.json.decode((scratch / ADDRESS_FILE).read_bytes(), type=Address)
    except FileNotFoundError:
        return None
    inside = address.socket == users_socket()
    env = {name: value for name, value in os.environ.items() if inside or name not in ("TMUX", "TMUX_PANE")}
    verb = "switch-client" if inside else "attach-session"
    return [tmux_program(), "-S", address.socket, verb, "-t", address.pane], scratch, env

"""Hosts the Codex CLI interactively."""

from pathlib import Path

from pisub.agents import Access, Command, Env, Host, PisubError, Request
from pisub.agents.terminal import Terminal
from pisub_codex import config_dir, launch
from pisub_codex.console import TITLE, CodexConsole

# The shared server would do the work, with its own environment and out of the run's reach.
_MODE = ("--no-daemon", "-c", TITLE, "-c", "check_for_update_on_startup=false")
# The interactive CLI gives its model tools of its own under this name, unless the config has the name already.
_NO_TUI_TOOLS = {"codex_tui": {"command": "false", "enabled": False}}


class _CodexTerminal(Terminal):
    max_message = 1_000_000

    def check(self, access: Access, cwd: Path, env: Env) -> None:
        """Only `codex exec` has `--ignore-rules`. Rules are programs, so pisub does not judge what one allows."""
        layers = (config_dir(env), Path("/etc/codex"), *(folder / ".codex" for folder in (cwd, *cwd.parents)))
        rules = (path for layer in layers for path in (layer / "rules").glob("*.rules") if path.is_file())
        if access != "full" and (found := next((path for path in rules if path.stat().st_size), None)):
            raise PisubError(
                f"codex cannot enforce {access} access in tmux: there it obeys {found}, and a command that a rule "
                "allows runs outside the sandbox. Leave out --tmux, move that file away, or use another --agent."
            )

    def prepare(self, request: Request, host: Host) -> Command:
        args = [*launch.subcommand(request), *launch.options(request, host, _MODE, _NO_TUI_TOOLS)]
        resumed = request.resume.id if request.resume else None
        return launch.as_command(request, args, CodexConsole(launch.reader_for(request), config_dir(host.env), resumed))


TERMINAL = _CodexTerminal()

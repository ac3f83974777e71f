"""Calls git so that neither the user's settings nor anything that a child wrote can take a hand."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from pisub.errors import PisubError

_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "",  # before git 2.36, "false" would name a command
    "core.untrackedCache": "false",
    "core.precomposeUnicode": "false",
    "core.quotePath": "false",
}
_VARIABLES = {
    "LC_ALL": "C",
    "GIT_ALLOW_PROTOCOL": "",  # a partial clone would fetch by itself, through a configurable command
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    **{f"GIT_{who}_NAME": "pisub" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "pisub@localhost" for who in ("AUTHOR", "COMMITTER")},
}


class Git:
    """Git in one folder, without hooks, a file monitor or a network.

    Filters are still on, so commands that read or write files' content belong in a `Bench`.
    """

    def __init__(
        self, folder: Path, variables: Mapping[str, str | Path] | None = None, settings: Mapping[str, str] | None = None
    ) -> None:
        self.folder = folder
        pairs = {**_SETTINGS, **(settings or {})}
        self._environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith("GIT_")},
            **_VARIABLES,
            **{name: str(value) for name, value in (variables or {}).items()},
            "GIT_CONFIG_COUNT": str(len(pairs)),
            **{f"GIT_CONFIG_KEY_{number}": key for number, key in enumerate(pairs)},
            **{f"GIT_CONFIG_VALUE_{number}": value for number, value in enumerate(pairs.values())},
        }

    def attempt(self, *arguments: str | Path, stdin: bytes = b"") -> tuple[int, bytes, str]:
        """The exit code, the output and the complaint."""
        import subprocess

        command = ["git", "-C", self.folder, *arguments]
        try:
            done = subprocess.run(command, input=stdin, capture_output=True, env=self._environment)
        except FileNotFoundError:
            raise PisubError("git is not on the PATH. Install git 2.31 or newer.") from None
        return done.returncode, done.stdout, " ".join(done.stderr.decode(errors="replace").split()[:80])

    def run(self, *arguments: str | Path, stdin: bytes = b"") -> bytes:
        code, output, complaint = self.attempt(*arguments, stdin=stdin)
        if code:
            raise PisubError(f"`git {arguments[0]}` failed in {self.folder}: {complaint.rstrip('.') or code}.")
        return output

    def line(self, *arguments: str | Path, stdin: bytes = b"") -> str:
        return os.fsdecode(self.run(*arguments, stdin=stdin)).removesuffix("\n")

    def fields(self, *arguments: str | Path) -> list[str]:
        """The output of a command that was given `-z`."""
        return os.fsdecode(self.run(*arguments)).split("\0")[:-1]

    def path(self, *what: str) -> Path:
        return Path(self.line("rev-parse", "--path-format=absolute", *what))

    def object_of(self, name: str) -> str | None:
        code, output, _ = self.attempt("rev-parse", "--verify", "--quiet", "--end-of-options", name)
        return None if code else output.decode().strip()

    def commit_of(self, name: str) -> str | None:
        return self.object_of(f"{name}^{{commit}}")

    def contains(self, commit: str, ancestor: str) -> bool:
        return commit == ancestor or not self.attempt("merge-base", "--is-ancestor", ancestor, commit)[0]


def joined(fields: Iterable[str]) -> bytes:
    """The input of a command that was given `-z`."""
    return os.fsencode("".join(f"{field}\0" for field in fields))


def marked_folder(cwd: Path) -> Path | None:
    """The nearest folder at or above `cwd` that holds a `.git`."""
    return next((path for path in (cwd, *cwd.parents) if os.path.lexists(path / ".git")), None)


def repository(cwd: Path) -> Path | None:
    """The top of the work tree that holds `cwd`, or None outside git."""
    if not marked_folder(cwd.resolve()):
        return None
    code, output, complaint = Git(cwd).attempt("rev-parse", "--show-toplevel")
    if not code:
        return Path(os.fsdecode(output).removesuffix("\n"))
    if "not a git repository" in complaint or "must be run in a work tree" in complaint:
        return None
    raise PisubError(f"git cannot open the repository of {cwd}: {complaint}")


def required_repository(cwd: Path, purpose: str) -> Path:
    if top := repository(cwd):
        return top
    raise PisubError(f"{purpose} needs a git repository, and {cwd} is not in one. Run `git init` there first.")


@contextmanager
def failing_as(what: str, way_out: str) -> Iterator[None]:
    """Puts a failure of git or the disk between what it prevented and what to do next."""
    try:
        yield
    except PisubError as error:
        raise PisubError(f"{what}: {error} {way_out}") from None
    except OSError as error:
        place = f" ({error.filename})" if error.filename else ""
        raise PisubError(f"{what}: {error.strerror or error}{place}. {way_out}") from None

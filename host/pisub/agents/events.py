"""What happens during an attempt, in terms that hold for every agent."""

from collections.abc import Iterable
from typing import Literal, Protocol, runtime_checkable

from msgspec import Struct

from pisub.agents.usage import Usage

FailureKind = Literal["login", "limit", "other"]


class _Event(Struct, frozen=True, tag_field="event", tag=str.lower):
    pass


class Started(_Event, frozen=True):
    """The child named its session."""

    session_id: str


class Model(_Event, frozen=True):
    """This model is answering: its real name, where the CLI gives one, and not an alias."""

    name: str


class Said(_Event, frozen=True):
    """Visible text from the model. It is the partial output if the attempt ends early."""

    text: str
    continues: bool = False
    """It carries on the previous text, as a streamed chunk does."""


class ToolStarted(_Event, frozen=True):
    name: str
    detail: str = ""
    """The command or path, for a progress line."""


class ToolEnded(_Event, frozen=True):
    """A tool call returned. An error here is no failure of the run."""

    name: str = ""
    error: bool = False


class Denied(_Event, frozen=True):
    """The child asked for a tool that its access does not allow."""

    tool: str


class Used(_Event, frozen=True):
    """This attempt's own usage so far. It replaces the previous figure, and leaves out all that was inherited."""

    usage: Usage


class Notice(_Event, frozen=True):
    """Worth a line in the log, such as a retry."""

    text: str


class Finished(_Event, frozen=True):
    """The agent's own end event said that it succeeded. A later `Said`, `ToolStarted` or `Failed` withdraws it."""

    answer: str


class Failed(_Event, frozen=True):
    """The attempt cannot succeed, so the host ends the child. This is also how a plugin bounds a CLI's retries."""

    kind: FailureKind
    message: str


Event = Started | Model | Said | ToolStarted | ToolEnded | Denied | Used | Notice | Finished | Failed


class Reader:
    """Turns one attempt's output into events. Each method gets one line, without its line end.

    The host skips a line whose method raises `msgspec.DecodeError`, since CLIs print more than their events.
    """

    follows_journal = False
    """Whether `journal` should get the lines that this attempt adds to its session's journal."""

    def stdout(self, line: bytes) -> Iterable[Event]:
        return ()

    def stderr(self, line: bytes) -> Iterable[Event]:
        return ()

    def journal(self, line: bytes) -> Iterable[Event]:
        return ()

    def close(self, exit_code: int | None) -> Iterable[Event]:
        """Called after the last line. `exit_code` is `None` if the host ended the child."""
        return ()


@runtime_checkable
class Steerable(Protocol):
    """A reader whose child takes further messages on standard input while it runs.

    It must hold back `Finished` until every message has been answered: the host closes standard input then.
    """

    def steer(self, text: str) -> bytes:
        """The bytes that deliver `text` at the child's next tool boundary."""


def failure_kind(http_status: int | None) -> FailureKind:
    """What a model API's status means for the run."""
    return "login" if http_status in (401, 403) else "limit" if http_status in (402, 429) else "other"

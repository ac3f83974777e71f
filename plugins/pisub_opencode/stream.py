"""Reads one attempt: the events of `opencode run`, and those that guard.js prints among them."""

import re
from collections.abc import Iterator

import msgspec
from msgspec import Struct, field

from pisub.agents import (
    Denied,
    Event,
    Failed,
    FailureKind,
    Finished,
    Model,
    Notice,
    Reader,
    Said,
    Started,
    ToolEnded,
    ToolStarted,
    Usage,
    Used,
    failure_kind,
)
from pisub_opencode.records import Part, State, decode

MAX_WAIT = 12
"""The seconds that one model call may spend between retries. opencode would obey a `Retry-After` of days."""

_DENIALS = ("pisub denies", "The user has specified a rule", "The user rejected", "Model tried to call unavailable")


class _Details(Struct, frozen=True):
    message: str = ""
    status: int | None = field(name="statusCode", default=None)


class _Error(Struct):
    name: str = ""
    data: _Details = _Details()


class _Line(Struct):
    type: str
    session: str | None = field(name="sessionID", default=None)
    part: Part | None = None
    error: _Error | None = None
    text: str = ""
    tool: str = ""
    call: str = ""
    message: str = ""
    status: int | None = None
    wait: float = 0


class OpencodeReader(Reader):
    def __init__(self) -> None:
        self._guarded = False
        self._session: str | None = None
        self._model = ""
        self._summaries: set[str] = set()
        self._running: set[str] = set()
        self._texts: list[str] = []
        self._called = False
        self._waited = 0.0
        self._used: Usage | None = None
        self._trouble = self._logged = ""

    def stdout(self, line: bytes) -> Iterator[Event]:
        event = decode(line, _Line)
        if event.session and not self._session:
            self._session = event.session
            yield Started(event.session)
        match event.type:
            case "pisub_ready":
                self._guarded = True
            case "pisub_notice":
                yield Notice(event.text)
            case "pisub_reply" if event.text != self._model:
                self._model = event.text
                yield Model(event.text)
            case "pisub_summary":
                self._summaries.add(event.message)
            case "pisub_tool":
                self._running.add(event.call)
                yield ToolStarted(event.tool, event.text)
            case "pisub_retry":
                self._waited += event.wait
                cause = _worded(event.status, event.text)
                if self._waited > MAX_WAIT:
                    yield Failed(_kind(event.status, event.text), cause)
                else:
                    yield Notice(f"The model call failed: {cause}")
            case "error" if event.error:
                yield from self._error(event.error)
            case _ if event.part and not self._guarded:
                yield Failed("other", "opencode did not load the plugin that sets the child's access. Remove --pure.")
            case _ if event.part:
                yield from self._part(event.part)

    def stderr(self, line: bytes) -> Iterator[Event]:
        if b"Falling back to default agent" in line:
            yield Failed("other", "opencode fell back to its default agent, which may have wider rights.")
        elif found := re.search(rb' level=ERROR .*? error="((?:[^"\\]|\\[^n])+)', line):
            self._logged = found[1].decode(errors="replace")

    def close(self, exit_code: int | None) -> Iterator[Event]:
        if self._trouble and exit_code is not None:
            yield Failed("other", f"{self._trouble} {self._logged}".strip())

    def _error(self, error: _Error) -> Iterator[Event]:
        status, message = error.data.status, error.data.message or error.name
        # opencode carries on after an overflow, by compacting. The cause of an unknown error is only in its log.
        if error.name in ("ContextOverflowError", "UnknownError"):
            self._trouble = self._trouble or message
            yield Notice(message)
        else:
            kind = "login" if error.name == "ProviderAuthError" else _kind(status, message)
            yield Failed(kind, _worded(status, message))

    def _part(self, part: Part) -> Iterator[Event]:
        match part.type:
            case "step-start":
                self._texts, self._called = [], False
            case "text" if part.text and not part.synthetic and part.message not in self._summaries:
                self._texts.append(part.text)
                yield Said(part.text)
            case "tool":
                self._called = True
                state = part.state or State()
                if part.call not in self._running:
                    yield ToolStarted(part.tool)
                self._running.discard(part.call)
                if state.error.startswith(_DENIALS):
                    yield Denied(part.tool)
                yield ToolEnded(part.tool, error=state.status == "error")
            case "step-finish":
                yield from self._finish(part)

    def _finish(self, part: Part) -> Iterator[Event]:
        self._waited = 0
        usage = part.tokens.usage(part.cost) if part.tokens else Usage()
        before = self._used or usage
        # Only a figure that some replies lack makes the sum partial.
        even = before.complete and (not before.tokens, not before.cost_usd) == (not usage.tokens, not usage.cost_usd)
        self._used = msgspec.structs.replace(Usage.total([before, usage]) if self._used else usage, complete=even)
        yield Used(self._used)
        # Some providers say `stop` beside a tool call, and opencode carries on.
        if self._called or part.message in self._summaries:
            return
        if part.reason == "stop":
            self._trouble = ""
            yield Finished("\n\n".join(self._texts))
        else:
            self._trouble = f"The model's last reply was cut short ({part.reason})."


def _worded(status: int | None, message: str) -> str:
    return f"HTTP {status}: {message}" if status else message


def _kind(status: int | None, message: str) -> FailureKind:
    """A limit that is reported in the middle of a stream has no status."""
    if status is None and re.search(r"rate.?limit|usage.?limit|quota|too many requests", message, re.IGNORECASE):
        return "limit"
    return failure_kind(status)

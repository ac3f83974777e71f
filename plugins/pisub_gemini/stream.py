"""Gemini's `stream-json` events, and what only its journal and its standard error tell."""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec

from pisub.agents import (
    Denied,
    Event,
    Failed,
    FailureKind,
    Finished,
    Model,
    Notice,
    Reader,
    Reply,
    Said,
    Started,
    ToolEnded,
    ToolStarted,
    Usage,
    Used,
    failure_kind,
)
from pisub_gemini.journal import Record, reply_of

MAX_ATTEMPTS = 2
"""For one model call. A third would start up to 20 s after the first."""

_RETRY = re.compile(r"Attempt (\d+) failed(?: with (?:status )?(\d{3})|(:))?.*Retrying.*?\.\.\.")
_REFUSALS = ("tool_not_registered", "policy_violation")
_OUTSIDE = "Path not in workspace"
_LOGIN = re.compile(
    r"API key not valid|API_KEY_INVALID|API key (is missing|expired)|default credentials", re.IGNORECASE
)
_NO_LOGIN_EXIT = 41


class _Error(msgspec.Struct):
    type: str = ""
    message: str = ""


class _Tokens(msgspec.Struct):
    total_tokens: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached: int = 0
    models: dict[str, "_Tokens"] = {}


class _Line(msgspec.Struct):
    type: str
    session_id: str = ""
    role: str = ""
    content: str = ""
    tool_id: str = ""
    tool_name: str = ""
    parameters: dict[str, Any] | None = None
    status: str = ""
    error: _Error | None = None
    message: str = ""
    stats: _Tokens | None = None


_decode = msgspec.json.Decoder(_Line).decode
_decode_record = msgspec.json.Decoder(Record).decode


class GeminiReader(Reader):
    follows_journal = True

    def __init__(self, save_login: Callable[[], None] = lambda: None) -> None:
        self._save_login = save_login
        self._began = time.time()
        self._answer: list[str] = []
        self._tools: dict[str, str] = {}
        self._replies: dict[str | None, Reply] = {}
        self._totalled = False
        self._warning = self._last_stderr = ""
        self._error: str | None = None

    def stdout(self, line: bytes) -> Iterable[Event]:
        return list(self._events(_decode(line)))

    def stderr(self, line: bytes) -> Iterable[Event]:
        text = line.decode(errors="replace").strip()
        self._last_stderr = text or self._last_stderr
        if not (retry := _RETRY.match(text)):
            return ()
        # The `auto` models have retry counts of their own, which no setting changes.
        if int(retry[1]) < MAX_ATTEMPTS:
            return [Notice(retry[0])]
        status = 429 if retry[3] else int(retry[2] or 0)  # Only a quota error is quoted after a colon.
        return [Failed(failure_kind(status), retry[0].partition(" Retrying")[0])]

    def journal(self, line: bytes) -> Iterable[Event]:
        """The stream has no usage before its end, and names a model only by its alias."""
        reply = reply_of(_decode_record(line))
        if reply is None or (reply.time or 0) < self._began or self._replies.get(reply.key) == reply:
            return ()
        self._replies[reply.key] = reply
        events: list[Event] = [Model(reply.model)] if reply.model else []
        if not self._totalled:
            # Routing and summarising calls are not in the journal.
            used = Usage.total(reply.usage for reply in self._replies.values())
            events.append(Used(msgspec.structs.replace(used, complete=False)))
        return events

    def close(self, exit_code: int | None) -> Iterable[Event]:
        events = list(self._hand_back())
        if self._error is not None:
            events.append(Failed(_kind(exit_code, self._error), self._error))
        elif exit_code == _NO_LOGIN_EXIT:
            events.append(Failed("login", self._last_stderr))
        return events

    def _events(self, line: _Line) -> Iterator[Event]:
        match line:
            case _Line(type="init"):
                yield Started(line.session_id)
                yield from self._hand_back()
            case _Line(type="message", role="assistant"):
                yield Said(line.content, continues=bool(self._answer))
                self._answer.append(line.content)
            case _Line(type="tool_use"):
                self._tools[line.tool_id] = line.tool_name
                yield ToolStarted(line.tool_name, _detail(line.parameters or {}))
            case _Line(type="tool_result"):
                self._answer.clear()
                name = self._tools.pop(line.tool_id, "")
                if line.error and (line.error.type in _REFUSALS or line.error.message.startswith(_OUTSIDE)):
                    yield Denied(name)
                yield ToolEnded(name, line.status == "error")
            case _Line(type="error"):
                self._warning = line.message
                # Gemini gives up here, and then reports a success.
                gave_up = line.message.startswith(("Loop detected", "Maximum session turns"))
                yield Failed("other", line.message) if gave_up else Notice(line.message)
            case _Line(type="result"):
                yield from self._totals(line.stats)
                if line.status == "success":
                    yield Finished("".join(self._answer))
                else:
                    # Only the exit code tells what kind of failure it was.
                    self._error = (line.error and line.error.message) or self._warning or "Gemini reported an error."

    def _totals(self, stats: _Tokens | None) -> Iterator[Event]:
        if stats is None or not stats.total_tokens:
            return
        self._totalled = True
        if not self._replies and stats.models:
            yield Model(max(stats.models, key=lambda name: stats.models[name].total_tokens))
        # `output_tokens` leaves out thinking, and the total does not.
        output = max(stats.output_tokens, stats.total_tokens - stats.input_tokens)
        yield Used(Usage(stats.input_tokens - stats.cached, stats.cached, 0, output))

    def _hand_back(self) -> Iterator[Event]:
        try:
            self._save_login()
        except OSError as error:
            yield Notice(f"Could not move Gemini's new files to its own folder: {error}")


def _detail(parameters: dict[str, Any]) -> str:
    keys = ("command", "file_path", "pattern", "dir_path", "query", "url", "prompt")
    return next((str(parameters[key]) for key in keys if key in parameters), "")


def _kind(exit_code: int | None, message: str) -> FailureKind:
    """The exit code is the HTTP status modulo 256. Google answers a bad key with 400."""
    if exit_code == _NO_LOGIN_EXIT or _LOGIN.search(message):
        return "login"
    return failure_kind(exit_code and exit_code + 256)

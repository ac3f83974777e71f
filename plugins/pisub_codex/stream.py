"""Reads the events of `codex exec --json`, and from the journal what they leave out."""

import re
from collections.abc import Iterable, Iterator

import msgspec
from msgspec import Struct, structs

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
from pisub_codex.tokens import Tokens

_TOOLS = {"command_execution": "shell", "file_change": "apply_patch", "web_search": "web_search"}
_STATUS = re.compile(r"status:? (\d{3})\b")
_LIMIT = re.compile(r"usage limit|rate limit|quota exceeded|out of credits|spend cap", re.IGNORECASE)
_LOGIN = re.compile(r"(?:log|sign) in again|could not be refreshed|missing environment variable", re.IGNORECASE)
_RETRY = re.compile(r"Reconnecting\.\.\. (\d+)/")
_HOPELESS = re.compile(r"status:? (?:40[13]|5\d\d)\b|high demand")
_ATTEMPTS = 3  # The CLI's own five, each of several requests, take 25 s for a server error.
_EXIT_FAILURE = re.compile(rb'(?:exited with code |exit_code\\":)[1-9]')
_SANDBOX_REFUSAL = re.compile(rb"Read-only file system|Operation not permitted")


class _Change(Struct):
    path: str


class _Item(Struct):
    id: str
    type: str
    text: str = ""
    message: str = ""
    status: str = ""
    command: str = ""
    query: str = ""
    server: str = ""
    tool: str = ""
    changes: list[_Change] = []


class _Error(Struct):
    message: str


class _Line(Struct):
    type: str
    thread_id: str = ""
    message: str = ""
    item: _Item | None = None
    error: _Error | None = None
    usage: Tokens | None = None


class _Payload(Struct):
    type: str = ""
    model: str | None = None
    response_id: str | None = None
    usage: Tokens | None = None
    output: msgspec.Raw = msgspec.Raw()


class _Record(Struct):
    timestamp: str
    type: str
    payload: _Payload


_decode_line = msgspec.json.Decoder(_Line).decode
_decode_record = msgspec.json.Decoder(_Record).decode


class CodexReader(Reader):
    """The stream names no model, has no usage until its end, and then counts all that was inherited."""

    follows_journal = True

    def __init__(self, *, since: str = "", fresh: bool = True, confined: bool = True) -> None:
        self.since, self._fresh, self._confined = since, fresh, confined
        self._answer = self._model = ""
        self._running: set[str] = set()
        self._replies: dict[str | int, Usage] = {}
        self._thread_total: Usage | None = None

    def stdout(self, line: bytes) -> Iterable[Event]:
        event = _decode_line(line)
        if event.item:
            yield from self._item(event.item, done=event.type == "item.completed")
        elif event.type == "thread.started":
            yield Started(event.thread_id)
        elif event.type == "error":
            yield _retry(event.message)
        elif event.type == "turn.failed":
            message = event.error.message if event.error else "The turn failed."
            yield Failed(kind_of(message), message)
        elif event.type == "turn.completed":
            self._thread_total = event.usage.usage() if event.usage else None
            yield Finished(self._answer)

    def _item(self, item: _Item, *, done: bool) -> Iterator[Event]:
        name = f"{item.server}/{item.tool}" if item.type == "mcp_tool_call" else _TOOLS.get(item.type)
        if name:
            if item.id not in self._running:
                self._running.add(item.id)
                yield ToolStarted(name, item.command or item.query or " ".join(each.path for each in item.changes))
            if done:
                self._running.remove(item.id)
                yield ToolEnded(name, item.status in ("failed", "declined"))
        elif done and item.type == "agent_message" and item.text:
            self._answer = item.text
            yield Said(item.text)
        elif done and item.type == "error":
            yield Notice(item.message)

    def stderr(self, line: bytes) -> Iterable[Event]:
        if b"error=patch rejected" in line:
            yield Denied("apply_patch")

    def journal(self, line: bytes) -> Iterable[Event]:
        record = _decode_record(line)
        if record.timestamp < self.since:  # A resume unpacks a compressed journal, which makes all of it look new.
            return
        payload = record.payload
        if record.type in ("turn_context", "token_usage_record") and payload.model not in (None, self._model):
            self._model = payload.model or ""
            yield Model(self._model)
        if record.type == "token_usage_record" and payload.usage:
            self._replies[payload.response_id or len(self._replies)] = payload.usage.usage()
            yield Used(structs.replace(Usage.total(self._replies.values()), complete=True))
        elif self._confined and payload.type.endswith("_call_output"):
            # A command that the sandbox stopped is missing from the stream altogether.
            output = bytes(payload.output)
            if _EXIT_FAILURE.search(output) and _SANDBOX_REFUSAL.search(output):
                yield Denied("shell")

    def close(self, exit_code: int | None) -> Iterable[Event]:
        # With nothing inherited, the stream's total stands in for a journal that is missing or behind.
        counted = sum(reply.tokens for reply in self._replies.values())
        if self._fresh and self._thread_total and self._thread_total.tokens > counted:
            yield Used(self._thread_total)


def _retry(message: str) -> Event:
    retry = _RETRY.match(message)
    # After its tries at a WebSocket, the CLI goes on to plain HTTP, which may well work.
    if retry and int(retry[1]) >= _ATTEMPTS and _HOPELESS.search(message) and not re.search("wss?://", message):
        return Failed(kind_of(message), message.partition("(")[2].removesuffix(")") or message)
    return Notice(message)


def kind_of(message: str) -> FailureKind:
    """Codex has only prose."""
    status = _STATUS.search(message)
    kind = failure_kind(int(status[1]) if status else None)
    if kind != "other":
        return kind
    return "limit" if _LIMIT.search(message) else "login" if _LOGIN.search(message) else "other"

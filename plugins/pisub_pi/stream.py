"""pi's RPC protocol: its events, and the messages that steer it."""

import re
from collections.abc import Iterable, Iterator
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
    Said,
    Started,
    ToolEnded,
    ToolStarted,
    Usage,
    Used,
    failure_kind,
)

MAX_RETRY_WAIT_MS = 15_000
"""pi's default retries wait 14 s in all. A user's settings can make that hours."""

_DIALOGS = ("select", "confirm", "input", "editor")
_DENIAL = re.compile(r"Tool \S+ not found|Access denied: ")
_STATUS = re.compile(r"(?:^|\(|(?:status|code|HTTP)\W{1,3})([45]\d\d)\b", re.IGNORECASE)
_LOGIN = re.compile(r"No API key|No model selected|Authentication failed|/login|API key not valid", re.IGNORECASE)
_LIMIT = re.compile(r"(usage|rate).limit|quota|credit balance", re.IGNORECASE)


class _Record(msgspec.Struct, rename="camel"):
    pass


class _Cost(_Record):
    total: float = 0


class _Usage(_Record):
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cost: _Cost | None = None


class _Block(_Record):
    type: str = ""
    text: str = ""


class _Body(_Record):
    """A message, a tool's or a compaction's result, or a journal entry."""

    role: str = ""
    content: str | list[_Block] = ""
    usage: _Usage | None = None
    model: str = ""
    response_model: str = ""
    stop_reason: str = ""
    error_message: str = ""

    @property
    def text(self) -> str:
        if isinstance(self.content, str):
            return self.content
        return "\n".join(block.text for block in self.content if block.type == "text")


class _Update(_Record):
    type: str
    delta: str = ""


class _Reception(_Record):
    disposition: str = ""


class _Line(_Record):
    type: str
    message: _Body | str | None = None
    result: _Body | None = None
    entry: _Body | None = None
    assistant_message_event: _Update | None = None
    tool_name: str = ""
    args: Any = None
    is_error: bool = False
    aborted: bool = False
    attempt: int = 0
    delay_ms: float = 0
    error_message: str = ""
    command: str = ""
    success: bool = False
    data: _Reception | None = None
    error: str = ""
    method: str = ""
    title: str = ""
    timeout: float | None = None


_decode = msgspec.json.Decoder(_Line).decode


class PiReader(Reader):
    def __init__(self, session_id: str) -> None:
        self._session_id = session_id
        self._unacknowledged = 0
        self._started = self._running = self._mid_text = False
        self._reply: _Body | None = None
        self._usage: Usage | None = None
        self._waited_ms = 0.0

    def steer(self, text: str) -> bytes:
        self._unacknowledged += 1
        # pi takes a message for a command only if the slash is its very first character.
        message = f" {text}" if text.startswith("/") else text
        return msgspec.json.encode({"type": "prompt", "message": message, "streamingBehavior": "steer"}) + b"\n"

    def stdout(self, line: bytes) -> Iterable[Event]:
        return list(self._events(_decode(line)))

    def _events(self, line: _Line) -> Iterator[Event]:
        match line:
            case _Line(type="response", command="prompt"):
                yield from self._acknowledged(line)
            case _Line(type="agent_start"):
                self._running = True
                if not self._started:
                    self._started = True
                    yield Started(self._session_id)
            case _Line(type="message_update", assistant_message_event=_Update(type="text_delta", delta=delta)):
                yield Said(delta, continues=self._mid_text)
                self._mid_text = True
            case _Line(type="message_end", message=_Body() as message):
                if message.role == "assistant":
                    self._reply, self._mid_text = message, False
                    if message.stop_reason not in ("error", "aborted"):
                        yield Model(message.response_model or message.model)
                yield from self._count(message)
            case _Line(type="compaction_end" | "entry_appended"):
                yield from self._count(line.result or line.entry)
            case _Line(type="tool_execution_start"):
                yield ToolStarted(line.tool_name, _detail(line.args))
            case _Line(type="tool_execution_end"):
                if line.is_error and line.result and _DENIAL.match(line.result.text):
                    yield Denied(line.tool_name)
                yield ToolEnded(line.tool_name, line.is_error)
            case _Line(type="auto_retry_start"):
                self._waited_ms = line.delay_ms + (self._waited_ms if line.attempt > 1 else 0)
                too_long = self._waited_ms > MAX_RETRY_WAIT_MS
                yield _failure(line.error_message) if too_long else Notice(f"Retrying after: {line.error_message}")
            case _Line(type="extension_error"):
                yield Notice(f"An extension failed: {line.error}")
            case _Line(type="extension_ui_request", timeout=None) if line.method in _DIALOGS:
                yield Failed("other", f"A pi extension asked a question that nobody can answer: {line.title}")
            case _Line(type="agent_settled", aborted=True):
                yield Failed("other", "pi aborted the turn.")
            case _Line(type="agent_settled"):
                self._running = False
                yield from self._ending()

    def _acknowledged(self, line: _Line) -> Iterator[Event]:
        self._unacknowledged -= 1
        if not line.success:
            yield _failure(line.error)
        elif line.data and line.data.disposition == "handled":
            yield Notice("A pi extension took a message, so the model did not see it.")
            yield from self._ending()
        else:
            self._running = True

    def _ending(self) -> Iterator[Event]:
        if self._running or self._unacknowledged:
            return
        match self._reply:
            case None:
                yield Failed("other", "pi ended without calling a model.")
            case _Body(stop_reason="stop") as reply:
                yield Finished(reply.text)
            case _Body(stop_reason="length"):
                yield Failed("other", "The answer was cut off at the model's output limit.")
            case reply:
                yield _failure(reply.error_message or f"pi stopped without an answer ({reply.stop_reason}).")

    def _count(self, body: _Body | None) -> Iterator[Event]:
        if body is None or (used := body.usage) is None:
            return
        part = Usage(used.input, used.cache_read, used.cache_write, used.output)
        if part.tokens:
            # pi reports a cost of zero for a model whose price it does not know.
            part = msgspec.structs.replace(part, cost_usd=(used.cost and used.cost.total) or None)
            self._usage = Usage.total([self._usage, part] if self._usage else [part])
            yield Used(self._usage)


def _detail(args: Any) -> str:
    values = (args.get(key) for key in ("command", "pattern", "path")) if isinstance(args, dict) else ()
    return next((value for value in values if isinstance(value, str)), "")


def _failure(message: str) -> Failed:
    """Each provider words its errors in its own way, and only some give the status."""
    status = _STATUS.search(message)
    kind: FailureKind = failure_kind(int(status[1]) if status else None)
    if kind == "other":
        kind = "login" if _LOGIN.search(message) else "limit" if _LIMIT.search(message) else kind
    return Failed(kind, message)

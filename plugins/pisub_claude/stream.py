"""Reads Claude Code's events, and writes the messages that it reads."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from uuid import uuid4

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
    Used,
    failure_kind,
)
from pisub_claude import wire
from pisub_claude.meter import Meter

_CAUSES: dict[str | None, FailureKind] = {
    "authentication_failed": "login",
    "billing_error": "limit",
    "rate_limit": "limit",
}
_DETAILS = ("command", "file_path", "notebook_path", "pattern", "url", "query")
_NOT_OFFERED = b'"<tool_use_error>Error: No such tool available'
_SANDBOX_REFUSAL = re.compile(rb"Read-only file system|Operation not permitted")
_LOGIN_ATTEMPTS = 3  # The first retries let the CLI renew a token that has expired.


def kind_of(cause: str | None, status: int | None) -> FailureKind:
    return _CAUSES.get(cause) or failure_kind(status)


class ClaudeReader(Reader):
    def __init__(self, servers: Collection[str] = (), *, confined: bool = True) -> None:
        self._servers, self._confined = servers, confined
        self.meter = Meter()
        self._unanswered: set[str] = set()
        self._calls: dict[str, str] = {}
        self._denied: set[str] = set()
        self._draft: list[str] = []
        """The chunks of a text that has not yet come whole."""
        self._session = self._model = ""
        self._cause: str | None = None

    def steer(self, text: str) -> bytes:
        self._unanswered.add(uuid := str(uuid4()))
        # Without `client_composed`, a leading `/name` runs a command and `@path` inlines a file.
        line = {"type": "user", "uuid": uuid, "client_composed": True, "message": {"role": "user", "content": text}}
        return json.dumps(line).encode() + b"\n"

    def stdout(self, line: bytes) -> Iterable[Event]:
        match event := wire.decode(line):
            case wire.System():
                yield from self._system(event)
            case wire.Partial(event=wire.ApiEvent(type="message_start", message=wire.Message() as message)):
                self._draft.clear()
                yield from self._begin(message)
            case wire.Partial(event=wire.ApiEvent(delta=wire.Delta(text=text))) if text:
                self._draft.append(text)
            case wire.Partial(event=wire.ApiEvent(type="message_delta", usage=wire.Tokens() as tokens)):
                self.meter.end(tokens)
                yield Used(self.meter.usage)
            case wire.Assistant(message=wire.Message(model="<synthetic>")):
                self._cause = event.error  # The CLI's own words, which the result repeats.
            case wire.Assistant(message=wire.Message(content=list(blocks))):
                self._draft.clear()
                yield from self._begin(event.message)
                yield from self._said(blocks)
            case wire.User(message=wire.Message(content=list(blocks))):
                yield from self._returned(blocks)
            case wire.Result():
                yield from self._result(event)

    def close(self, exit_code: int | None) -> Iterable[Event]:
        if self._draft:
            yield Said("".join(self._draft))

    def _system(self, event: wire.System) -> Iterator[Event]:
        if event.subtype == "init":
            if event.session_id != self._session:
                self._session = event.session_id
                yield Started(event.session_id)
            for server in event.mcp_servers:
                if server.name in self._servers and server.status == "failed":
                    yield Failed("other", f"The MCP server {server.name!r} did not start.")
        elif event.subtype == "permission_denied":
            yield from self._deny(event.tool_use_id, event.tool_name)
        elif event.subtype == "api_retry":
            answer = f"{event.error_status} ({event.error})" if event.error_status else "nothing"
            if failure_kind(event.error_status) == "login" and event.attempt >= _LOGIN_ATTEMPTS:
                yield Failed("login", f"The model API answered {answer}.")
            else:
                yield Notice(f"The model API answered {answer}. Retry {event.attempt} of {event.max_retries}.")

    def _begin(self, message: wire.Message) -> Iterator[Event]:
        if message.model and message.model != self._model:
            self._model = message.model
            yield Model(message.model)
        if self.meter.begin(message):
            self._cause = None
            yield Used(self.meter.usage)

    def _said(self, blocks: list[wire.Block]) -> Iterator[Event]:
        for block in blocks:
            if block.type == "text" and block.text:
                yield Said(block.text)
            elif block.type == "tool_use":
                self._calls[block.id] = block.name
                arguments = block.input if isinstance(block.input, dict) else {}
                yield ToolStarted(block.name, next((str(arguments[key]) for key in _DETAILS if key in arguments), ""))

    def _returned(self, blocks: list[wire.Block]) -> Iterator[Event]:
        for block in blocks:
            if block.type != "tool_result":
                continue
            name = self._calls.pop(block.tool_use_id, "")
            if block.is_error:
                # The CLI lists neither a tool that was withheld nor a command that its sandbox stopped.
                text = bytes(block.content)
                stopped = self._confined and name == "Bash" and _SANDBOX_REFUSAL.search(text)
                if stopped or text.startswith(_NOT_OFFERED):
                    yield from self._deny(block.tool_use_id, name)
            yield ToolEnded(name, bool(block.is_error))

    def _deny(self, call_id: str, tool: str) -> Iterator[Event]:
        if call_id not in self._denied:
            self._denied.add(call_id)
            yield Denied(tool)

    def _result(self, result: wire.Result) -> Iterator[Event]:
        for denial in result.permission_denials:
            yield from self._deny(denial.tool_use_id, denial.tool_name)
        if result.model_usage_since_last_result is not None:
            self.meter.settle(result.model_usage_since_last_result.values())
            yield Used(self.meter.usage)

        # An API error has the subtype "success" too, and an interrupted turn exits with 0.
        if result.is_error or result.subtype != "success" or result.terminal_reason not in (None, "completed"):
            words = (result.is_error and result.result) or "; ".join(result.errors)
            kind = kind_of(self._cause, result.api_error_status)
            yield Failed(kind, words or f"The turn ended early ({result.terminal_reason or result.subtype}).")
            return
        # A message that arrives during the last request gets a turn, and a result, of its own.
        answered = result.user_message_uuids
        self._unanswered = set() if answered is None else self._unanswered - set(answered)
        if not self._unanswered:
            yield Finished(result.result or "")

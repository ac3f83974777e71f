"""Reads one attempt: events from standard output, and tokens from the journal, which alone has them."""

from collections.abc import Iterator, Sequence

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
from pisub_copilot.records import Data, Outcome, Record

MAX_TRIES = 3
"""The CLI itself tries six times, which takes a minute after a 429."""

_KINDS: dict[str | None, FailureKind] = {
    "authentication": "login",
    "authorization": "login",
    "quota": "limit",
    "rate_limit": "limit",
}
_DETAILS = ("command", "path", "pattern", "url", "query")
_decode = msgspec.json.Decoder(Record).decode


class CopilotReader(Reader):
    follows_journal = True

    def __init__(self, session_id: str, servers: Sequence[str] = ()) -> None:
        self._session_id, self._servers = session_id, servers
        self._model: str | None = None
        self._tools: dict[str | None, str] = {}
        self._answer = ""
        self._streamed = self._aborted = self._ended = False
        self._tries = self._replies = self._counted = 0
        self._used: Usage | None = None

    def stdout(self, line: bytes) -> Iterator[Event]:
        record = _decode(line)
        if record.agent_id:
            return
        data = record.data or Data()
        match record.type:
            case "user.message":
                yield Started(self._session_id)
            case "assistant.message_delta":
                yield Said(data.delta_content, continues=self._streamed)
                self._streamed = True
            case "assistant.message":
                yield from self._message(data)
            case "tool.execution_start":
                self._tools[data.tool_call_id] = data.tool_name
                arguments = msgspec.json.decode(data.arguments)
                details = map(arguments.get, _DETAILS) if isinstance(arguments, dict) else ()  # A patch is plain text.
                yield ToolStarted(data.tool_name, str(next(filter(None, details), "")))
            case "tool.execution_complete":
                name = self._tools.pop(data.tool_call_id, "")
                error = data.error if isinstance(data.error, Outcome) else Outcome()
                if error.code == "denied" or error.message == f"Tool '{name}' does not exist.":
                    yield Denied(name)
                yield ToolEnded(name, error=not data.success)
            case "model.call_failure" if data.source in (None, "top_level"):
                self._tries += 1
                self._streamed = False
                cause = f"HTTP {data.status_code}: {data.error_message}" if data.status_code else data.error_message
                if self._tries < MAX_TRIES:
                    yield Notice(f"The model call failed: {cause}")
                else:
                    yield self._failed(failure_kind(data.status_code), cause)
            case "session.mcp_server_status_changed" if data.status == "failed" and data.server_name in self._servers:
                yield self._failed("other", f"the MCP server {data.server_name} did not start: {data.error}")
            case "session.warning":
                yield Notice(str(data.message))
            case "session.error":
                yield self._failed(_KINDS.get(data.error_type) or failure_kind(data.status_code), str(data.message))
            case "abort":
                self._aborted = True  # A `result` with exit code 0 can follow.
            case "result" if not self._ended and self._aborted:
                yield self._failed("other", "copilot was interrupted before it had finished.")
            case "result" if not self._ended and record.exit_code == 0:
                self._ended = True
                yield Finished(self._answer)

    def stderr(self, line: bytes) -> Iterator[Event]:
        text = line.decode(errors="replace").strip()
        if text.startswith(("Error: No authentication information found", "Error: Authentication")):
            yield self._failed("login", text.removeprefix("Error: "))

    def journal(self, line: bytes) -> Iterator[Event]:
        record = _decode(line)
        if tokens := record.spent:
            self._counted += record.type == "session.usage_record"
            # `total` marks a sum without a cost as partial, which is for the host to say.
            total = Usage.total([self._used, tokens.usage] if self._used else [tokens.usage])
            self._used = msgspec.structs.replace(total, complete=True)
            yield Used(self._used)

    def close(self, exit_code: int | None) -> Iterator[Event]:
        if self._used and self._counted < self._replies:  # The journal lags, so a killed child loses its end.
            yield Used(msgspec.structs.replace(self._used, complete=False))

    def _message(self, data: Data) -> Iterator[Event]:
        if data.model and data.model != self._model:
            self._model = data.model
            yield Model(data.model)
        text = data.content if isinstance(data.content, str) else ""
        if not data.chunk_index:
            self._replies += 1
            self._answer = ""
        self._answer = "\n\n".join(filter(None, (self._answer, text)))
        if text and not self._streamed and not data.chunk_index:
            yield Said(text)
        self._tries, self._streamed = 0, False

    def _failed(self, kind: FailureKind, message: str) -> Failed:
        self._ended = True
        return Failed(kind, message)

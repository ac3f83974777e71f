"""Reads an interactive Claude Code: its screen, its status file and its journal."""

import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct, field

from pisub.agents import Denied, Event, Failed, Finished, ToolEnded, Used
from pisub.agents.journal import seconds
from pisub.agents.terminal import Console, Look, Screen
from pisub_claude import wire
from pisub_claude.meter import Meter
from pisub_claude.stream import ClaudeReader, kind_of

_PROMPT = "\u276f\xa0"
_OTHER_STARTS = ("!\xa0", "─── ↑")  # shell mode, and a draft whose first rows have scrolled away
# A paste of over 800 characters or several lines reaches the model in tags that call it somebody else's text.
_PIECE = re.compile(r"[^\n]{1,700}\n?|\n")
# A paste that ends in the path of an image is replaced by the image.
_IN_IMAGE_NAME = re.compile(r"(?<=\.)(?=(?:png|jpe?g|gif|webp)\b)", re.IGNORECASE)


class _Status(Struct, rename="camel"):
    """A file in `sessions`, which each interactive process keeps current."""

    session_id: str
    started_at: float
    status: str = ""


class _Message(wire.Message):
    stop_reason: str | None = None


class _Origin(Struct):
    kind: str = ""


class _Record(Struct, rename="camel"):
    type: str
    subtype: str = ""
    timestamp: str | None = None
    request_session_id: str | None = None
    is_sidechain: bool = False
    origin: _Origin = field(default_factory=_Origin)
    message: _Message = field(default_factory=_Message)
    tool_denial_kind: str | None = None
    is_api_error_message: bool = False
    api_error_status: int | None = None
    error: object = None
    model_usage: dict[str, wire.ModelUsage] = {}
    has_unknown_model_cost: bool = False


_decode = msgspec.json.Decoder(_Record).decode


class ClaudeConsole(Console):
    def __init__(self, reader: ClaudeReader, session_id: str, config_dir: Path, *, fresh: bool) -> None:
        self._reader, self._session_id, self._fresh = reader, session_id, fresh
        self._statuses = config_dir / "sessions"
        self._status_file: Path | None = None
        self._since = time.time()
        self._reply = ""
        self._texts: list[str] = []
        """What the newest reply has said."""

    def look(self, screen: Screen) -> Look:
        status, draft = self._status(), screen.composer(_PROMPT, _OTHER_STARTS)
        if not status:  # the dialogs of the start come before the file
            return Look("dialog" if draft is None and "".join(screen.lines).strip() else "starting")
        if status.session_id != self._session_id or status.status == "waiting":
            return Look("dialog")
        if status.status == "busy":
            return Look("busy")
        return Look("dialog") if draft is None else Look("ready", draft)

    def pastes(self, text: str) -> Sequence[str]:
        return [piece for part in _IN_IMAGE_NAME.split(text) for piece in _PIECE.findall(part)]

    def journal(self, line: bytes) -> Iterable[Event]:
        record = _decode(line)
        if record.type == "cost-state":
            yield from self._bill(record)
        # A fork begins with a copy of its parent's records.
        copied = (seconds(record.timestamp) or 0) < self._since
        if copied or record.is_sidechain or record.request_session_id not in (None, self._session_id):
            return
        if record.type == "assistant":
            yield from self._assistant(record, line)
        elif record.type == "user" and record.origin.kind == "human":
            self.prompts, self.answered, self._texts = self.prompts + 1, False, []
        elif record.type == "user":
            events = list(self._reader.stdout(line))
            if record.tool_denial_kind and not any(isinstance(event, Denied) for event in events):
                yield from (Denied(event.name) for event in events if isinstance(event, ToolEnded))
            yield from events

    def _assistant(self, record: _Record, line: bytes) -> Iterator[Event]:
        message = record.message
        texts = [block.text for block in message.content if isinstance(block, wire.Block) and block.text]
        if record.is_api_error_message:
            yield Failed(kind_of(str(record.error), record.api_error_status), " ".join(texts))
        if message.model == "<synthetic>":
            return
        # A reply has a record for each block, in the form that the headless stream has too.
        yield from (event for event in self._reader.stdout(line) if not isinstance(event, Used))
        self._texts = [*(self._texts if message.id == self._reply else ()), *texts]
        self._reply, self.answered = message.id, message.stop_reason in ("end_turn", "stop_sequence")
        if message.stop_reason:
            self._reader.meter.end(message.usage)
        yield Used(self._reader.meter.usage)
        if self.answered:
            yield Finished("\n".join(self._texts))

    def _bill(self, record: _Record) -> Iterator[Event]:
        """The CLI writes it as it exits. After a resume or a fork it includes what was inherited."""
        total = sum(usage.input_tokens + usage.output_tokens for usage in record.model_usage.values())
        if self._fresh and total and not record.has_unknown_model_cost:
            (meter := Meter()).settle(record.model_usage.values())
            yield Used(meter.usage)

    def _status(self) -> _Status | None:
        """The file is named for a process id, which a wrapper script would hide, so it is found by its session."""
        for path in [self._status_file] if self._status_file else self._statuses.glob("*.json"):
            with suppress(OSError, msgspec.DecodeError):
                status = msgspec.json.decode(path.read_bytes(), type=_Status)
                if self._status_file or (
                    status.session_id == self._session_id and status.started_at / 1000 >= self._since
                ):
                    self._status_file = path
                    return status
        return None

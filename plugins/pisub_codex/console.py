"""Reads an interactive Codex: its screen, its title and its journal."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from pisub.agents import Denied, Event, Failed, Finished, Said, ToolEnded, ToolStarted
from pisub.agents.terminal import Console, Look, Screen
from pisub_codex.stream import CodexReader, kind_of

TITLE = 'tui.terminal_title=["run-state","thread-id"]'
"""It makes the title `Ready | 01a2d6b1-7e7a-7e82-8893-4f53a...`, which nothing else reveals."""
_TITLE = re.compile(r"(.+) \| ([0-9a-f-]{20,})")
_PROMPT, _SHELL_PROMPT = "\u203a ", "! "
_UUID_LENGTH = 36


class _Part(Struct):
    text: str = ""


class _Item(Struct):
    type: str = ""
    content: list[_Part] = []


class _Error(Struct):
    message: str


class _Payload(Struct):
    type: str = ""
    name: str = ""
    call_id: str = ""
    arguments: object = None
    output: msgspec.Raw = msgspec.Raw()
    item: _Item | None = None
    last_agent_message: str | None = None
    error: _Error | None = None


class _Record(Struct):
    timestamp: str
    type: str
    payload: _Payload


class _Shell(Struct):
    cmd: str


_decode = msgspec.json.Decoder(_Record).decode


class CodexConsole(Console):
    def __init__(self, reader: CodexReader, config_dir: Path, session_id: str | None) -> None:
        self._reader, self._journals, self._session_id = reader, config_dir / "sessions", session_id
        self._thread = ""
        """As much of the session's id as the title has room for."""
        self._calls: dict[str, str] = {}

    def look(self, screen: Screen) -> Look:
        draft = screen.composer(_PROMPT, (_SHELL_PROMPT,)) if screen.cursor_shown else None
        if not (title := _TITLE.match(screen.title)):  # an input box is drawn before the dialogs of the start
            return Look("dialog" if draft is None and "".join(screen.lines).strip() else "starting")
        self._thread = self._thread or title[2]
        self._session_id = self._session_id or self._find_session()
        if draft is None or title[2] != self._thread:
            return Look("dialog", session_id=self._session_id)
        return Look("ready", draft, self._session_id) if title[1] == "Ready" else Look("busy", "", self._session_id)

    def journal(self, line: bytes) -> Iterable[Event]:
        yield from self._reader.journal(line)
        record = _decode(line)
        if record.timestamp < self._reader.since:
            return
        if record.type == "response_item":
            yield from self._tool(record.payload)
        elif record.type == "event_msg":
            yield from self._happened(record.payload)

    def _tool(self, payload: _Payload) -> Iterator[Event]:
        if payload.type in ("function_call", "custom_tool_call"):
            name, detail = payload.name, ""
            with suppress(msgspec.DecodeError):
                name, detail = "shell", msgspec.json.decode(str(payload.arguments), type=_Shell).cmd
            self._calls[payload.call_id] = name
            yield ToolStarted(name, detail)
        elif name := self._calls.pop(payload.call_id, ""):
            if rejected := bytes(payload.output).startswith(b'"patch rejected'):
                yield Denied(name)
            yield ToolEnded(name, rejected)

    def _happened(self, payload: _Payload) -> Iterator[Event]:
        item = payload.item if payload.type == "item_completed" else None
        if item and item.type == "UserMessage":
            self.prompts, self.answered = self.prompts + 1, False
        elif item and item.type == "AgentMessage":
            yield Said("".join(part.text for part in item.content))
        elif payload.type == "task_complete" and payload.error:
            yield Failed(kind_of(payload.error.message), payload.error.message)
        # A person's own shell command is a turn too, and leaves the last answer standing.
        elif payload.type == "task_complete" and (payload.last_agent_message or not self.answered) and self.prompts:
            self.answered = True
            yield Finished(payload.last_agent_message or "")

    def _find_session(self) -> str | None:
        """A new session has no journal until its first message. Its folder is named for that day."""
        for day in sorted(self._journals.glob("*/*/*"), reverse=True)[:3]:
            for journal in day.glob(f"rollout-*-{self._thread}*.jsonl"):
                return journal.stem[-_UUID_LENGTH:]
        return None

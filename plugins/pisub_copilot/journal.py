"""Reads Copilot's journals: the event log, and the single document that releases before 0.0.342 wrote."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from msgspec import Struct

from pisub.agents import About, Call, Item, Parser, Reply, Text, Usage
from pisub_copilot.records import Context, Data, Outcome, Record

# Sessions have names, which may hold anything, so the match is anchored at the end.
_FORKED = r"Forked from .*\(([\w-]+)\) as .*\(([\w-]+)\)\.|Forked from ([\w-]+)\b.*"
_INJECTED = ("skill-", "system", "hook")


def _seconds(timestamp: str | None) -> float | None:
    try:
        return datetime.fromisoformat(timestamp or "").timestamp()
    except ValueError:
        return None


class EventParser(Parser):
    record = Record

    started: float = 0
    """A fork keeps the times of the records that it copies, so they lie before this."""
    model: str | None = None
    itemised: bool = False
    """Each call has a usage record, and the totals at shutdown only repeat them."""
    stretch: int = 0
    """Older releases give one total for each stretch from a start or resume to its shutdown."""
    output: int = 0
    """The output of the open stretch, which is all that is known of one that never shut down."""

    def read(self, record: Record) -> Iterator[Item]:
        if (data := record.data) is None:
            return
        time = _seconds(record.timestamp)
        inherited = time is not None and time < self.started
        match record.type:
            case "session.start":
                self.started = _seconds(data.start_time) or 0
                self.model = data.selected_model
                yield About(id=data.session_id, cwd=data.context.cwd if isinstance(data.context, Context) else None)
            case "session.resume":
                self._next_stretch()
            case "session.model_change" if not record.agent_id:
                self.model = data.new_model
            case "session.title_changed":
                yield About(title=data.title)
            case "session.info" if data.info_type == "fork" and not inherited:
                if found := re.fullmatch(_FORKED, str(data.message), re.DOTALL):
                    yield About(parent=found[1] or found[3])
            case "user.message" if _has_text(data):
                if not (data.is_autopilot_continuation or (data.source or "").startswith(_INJECTED)):
                    yield Text("user", (data.content,), time, inherited=inherited)
            case "assistant.message":
                if _has_text(data):
                    yield Text("assistant", (data.content,), time, inherited=inherited)
                if data.output_tokens and not self.itemised:
                    self.output += data.output_tokens
                    usage = Usage(output=self.output, complete=False)
                    yield Reply(f"{self.stretch}:0", data.model or self.model, usage, time, inherited)
            case "tool.execution_start" if data.tool_call_id:
                yield Call(data.tool_call_id, data.tool_name, data.arguments)
            case "tool.execution_complete":
                outcome = data.result or data.error
                text = outcome.content or outcome.message if isinstance(outcome, Outcome) else outcome
                if text and isinstance(text, str):
                    yield Text("tool", (text,), time, call_id=data.tool_call_id, inherited=inherited)
            case "session.shutdown":
                if not (self.itemised or data.accounting_snapshot):
                    for number, (model, metrics) in enumerate((data.model_metrics or {}).items()):
                        yield Reply(f"{self.stretch}:{number}", model, metrics.usage.usage, time, inherited)
                self._next_stretch()
            case _ if tokens := record.spent:
                self.itemised |= record.type == "session.usage_record"
                yield Reply(None, tokens.model or self.model, tokens.usage, time, inherited)

    def _next_stretch(self) -> None:
        self.stretch, self.output = self.stretch + 1, 0


def _has_text(data: Data) -> bool:
    return isinstance(data.content, str) and bool(data.content)


class _Result(Struct):
    log: str = ""


class _Entry(Struct, rename="camel"):
    type: str = ""
    timestamp: str | None = None
    text: str = ""
    call_id: str = ""
    name: str = ""
    arguments: Any = None
    result: _Result | None = None


class _Document(Struct, rename="camel"):
    session_id: str
    timeline: list[_Entry]


class TimelineParser(Parser):
    """Reads what the screen showed. The document's `chatMessages` repeat it, with injected context."""

    record = _Document

    def read(self, record: _Document) -> Iterator[Item]:
        yield About(id=record.session_id)
        for entry in record.timeline:
            time = _seconds(entry.timestamp)
            if entry.type in ("user", "copilot") and entry.text:
                yield Text("user" if entry.type == "user" else "assistant", (entry.text,), time)
            elif entry.type == "tool_call_completed" and entry.result and entry.result.log:
                yield Call(entry.call_id, entry.name, entry.arguments)
                yield Text("tool", (entry.result.log,), time, call_id=entry.call_id)

"""agy's `stream-json` events."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from pisub.agents import (
    Denied,
    Event,
    Failed,
    Finished,
    Model,
    Reader,
    Said,
    Started,
    ToolEnded,
    ToolStarted,
    Usage,
    Used,
)

_LOGIN = re.compile(r"\b40[13]\b|authentication|unauthenticated|not (logged|signed) in", re.IGNORECASE)
_LIMIT = re.compile(r"\b429\b|quota|RESOURCE_EXHAUSTED|rate.limit|spend(ing)? cap", re.IGNORECASE)


class Tokens(msgspec.Struct):
    """Input leaves out cache reads, and output includes thinking."""

    input_tokens: int | None = None
    cache_read_tokens: int = 0
    output_tokens: int = 0

    def usage(self) -> Usage:
        return Usage(self.input_tokens or 0, self.cache_read_tokens, 0, self.output_tokens)


class _Init(msgspec.Struct):
    model: str = ""


class _Tool(msgspec.Struct):
    parameters: Any = None
    error: Any = None


class _Step(msgspec.Struct):
    step_index: int = 0
    state: str = ""
    step_type: str = ""
    text_delta: str = ""
    tool_name: str = ""
    tool_info: _Tool | None = None
    usage: Tokens | None = None


class _Result(msgspec.Struct):
    status: str = ""
    response: str = ""
    error: Any = None
    finished_reason: str | None = None
    denied_actions: list[str | dict[str, Any]] | None = None


class _Line(msgspec.Struct):
    conversation_id: str = ""
    init: _Init | None = None
    step_update: _Step | None = None
    result: _Result | None = None


_decode = msgspec.json.Decoder(_Line).decode


class AgyReader(Reader):
    def __init__(self) -> None:
        self._speaking: int | None = None
        self._tools: set[int] = set()
        self._usage: dict[int, Usage] = {}
        self._error = ""
        self._ended = False

    def stdout(self, line: bytes) -> Iterable[Event]:
        return list(self._events(_decode(line)))

    def stderr(self, line: bytes) -> Iterable[Event]:
        text = line.decode(errors="replace").strip()
        if text.startswith(("AGY_ERROR:", "error:", "Authentication expired")):
            self._error = text
        return ()

    def close(self, exit_code: int | None) -> Iterable[Event]:
        """agy may report an error and go on, so one counts only if no result followed."""
        return [_failure(self._error)] if self._error and exit_code is not None and not self._ended else []

    def _events(self, line: _Line) -> Iterator[Event]:
        if line.init:
            if line.conversation_id:
                yield Started(line.conversation_id)
            if line.init.model:
                yield Model(line.init.model)
        elif line.step_update:
            yield from self._step(line.step_update)
        elif result := line.result:
            self._ended = True
            for action in result.denied_actions or ():
                name = action if isinstance(action, str) else action.get("action") or action.get("display_name")
                yield Denied(str(name or "a tool"))
            if result.status == "SUCCESS" and not result.finished_reason:
                yield Finished(result.response)
            else:
                ending = f"it ended with {result.finished_reason or result.status}"
                yield _failure(str(result.error or self._error or ending))

    def _step(self, step: _Step) -> Iterator[Event]:
        if step.step_type == "agent_response" and step.text_delta:
            yield Said(step.text_delta, continues=self._speaking == step.step_index)
            self._speaking = step.step_index
        elif step.step_type == "tool":
            tool = step.tool_info or _Tool()
            if step.step_index not in self._tools:
                self._tools.add(step.step_index)
                values = tool.parameters.values() if isinstance(tool.parameters, dict) else ()
                yield ToolStarted(step.tool_name, next((value for value in values if isinstance(value, str)), ""))
            if step.state != "ACTIVE":
                yield ToolEnded(step.tool_name, step.state != "DONE" or bool(tool.error))
        # The result's own usage covers the whole conversation, earlier attempts too.
        if step.usage and step.state == "DONE":
            self._usage[step.step_index] = step.usage.usage()
            yield Used(Usage.total(self._usage.values()))


def _failure(message: str) -> Failed:
    return Failed("login" if _LOGIN.search(message) else "limit" if _LIMIT.search(message) else "other", message)

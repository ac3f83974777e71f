"""The lines that `claude --output-format stream-json` prints, with only the fields that are read."""

from typing import Any

import msgspec
from msgspec import Struct, field


class Tokens(Struct):
    input_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    output_tokens: int | None = None


class Block(Struct):
    type: str
    text: str = ""
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    is_error: bool | None = None
    content: msgspec.Raw = msgspec.Raw()


class Message(Struct):
    id: str = ""
    model: str = ""
    content: str | list[Block] = ""
    usage: Tokens = field(default_factory=Tokens)


class Assistant(Struct, tag="assistant"):
    message: Message
    error: str | None = None


class User(Struct, tag="user"):
    message: Message


class Delta(Struct):
    text: str = ""


class ApiEvent(Struct):
    type: str
    delta: Delta | None = None
    message: Message | None = None
    usage: Tokens | None = None


class Partial(Struct, tag="stream_event"):
    event: ApiEvent


class ServerState(Struct):
    name: str
    status: str


class System(Struct, tag="system"):
    subtype: str = ""
    session_id: str = ""
    mcp_servers: list[ServerState] = []
    tool_name: str = ""
    tool_use_id: str = ""
    attempt: int = 0
    max_retries: int = 0
    error_status: int | None = None
    error: Any = None


class ModelUsage(Struct, rename="camel"):
    input_tokens: int
    cache_read_input_tokens: int
    cache_creation_input_tokens: int
    output_tokens: int
    cost: float | None = field(default=None, name="costUSD")
    cost_basis: str = ""


class Denial(Struct):
    tool_name: str
    tool_use_id: str = ""


class Result(Struct, tag="result"):
    is_error: bool
    subtype: str = "success"
    terminal_reason: str | None = None
    result: str | None = None
    errors: list[str] = []
    api_error_status: int | None = None
    permission_denials: list[Denial] = []
    user_message_uuids: list[str] | None = None
    model_usage_since_last_result: dict[str, ModelUsage] | None = None


decode = msgspec.json.Decoder(Assistant | User | Partial | System | Result).decode
"""A line of any other type raises `msgspec.DecodeError`, which the host skips."""

"""Serves the tools on standard input and output."""

import asyncio
import contextvars
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from typing import Any

import msgspec
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from pisub import standby
from pisub.errors import PisubError
from pisub.mcp.call import Call, Client
from pisub.mcp.toolbox import TOOLS, listings
from pisub.runs.briefing import SERVER_NAME
from pisub.runs.delegation import CALLER
from pisub.text import head_and_tail

_THREADS = 64  # each wait holds one
_STANDBY_DELAY = 0.5  # the next supervisor would otherwise take a core from the child that has just started


def serve() -> None:
    """Returns when the client hangs up, and any launch in hand has reached its supervisor."""
    with ThreadPoolExecutor(_THREADS) as threads:
        asyncio.run(_serve(Client(), threads))


async def _serve(client: Client, threads: ThreadPoolExecutor) -> None:
    def ready_a_supervisor(delay: float) -> None:
        if client.run is None:
            asyncio.get_running_loop().call_later(delay, standby.start_ahead)

    async def list_tools(context: ServerRequestContext[Any], params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[types.Tool.model_validate(each) for each in listings(client.capability())])

    async def call_tool(
        context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        arguments = dict(params.arguments or {})
        caller = arguments.pop("caller", None)  # a hook adds it, in CLIs that reveal their session in no other way
        call = Call(client, (context.params or {}).get("_meta") or {}, str(caller) if caller else None)
        work = threads.submit(contextvars.Context().run, _answer, call, params.name, arguments)
        try:
            # One CLI cancels even the calls that succeeded.
            text, failed = await asyncio.shield(asyncio.wrap_future(work))
        finally:
            call.over.set()
            ready_a_supervisor(_STANDBY_DELAY)
        return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=failed)

    server: Server[Any] = Server(
        SERVER_NAME,
        version=version("pisub"),
        instructions=client.capability().instructions,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    async with stdio_server() as (requests, replies):
        ready_a_supervisor(0)
        await server.run(requests, replies, server.create_initialization_options())


def _answer(call: Call, name: str, arguments: Mapping[str, Any]) -> tuple[str, bool]:
    """The result's text, and whether it is a refusal."""
    CALLER.set(call.session)
    try:
        capability = call.client.capability()
        if name not in capability.tools:
            offered = ", ".join(capability.tools) or "none"
            raise PisubError(f"Refused: the profile {capability.name!r} has no tool {name!r}. Its tools: {offered}.")
        return msgspec.json.encode(TOOLS[name](call, arguments)).decode(), False
    except (PisubError, OSError) as error:
        return head_and_tail(str(error), 2000).encode(errors="replace").decode(), True

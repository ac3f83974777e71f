"""`pisub mcp`."""

import gc


def mcp() -> None:
    """Serve pisub's tools to an agent, over MCP on standard input and output.

    An agent CLI starts it; `pisub install AGENT` sets that up. The settings `parents.*` bound what it may ask for.

    Example: `pisub mcp`
    """
    # The SDK's import makes many objects and no garbage, and one CLI waits only a second for a server.
    gc.disable()
    from pisub.mcp.server import serve

    gc.freeze()
    gc.enable()
    serve()

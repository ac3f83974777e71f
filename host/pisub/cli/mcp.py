"""`pisub mcp`."""


def mcp() -> None:
    """Serve pisub's tools to an agent, over MCP on standard input and output.

    An agent CLI starts it; `pisub install AGENT` sets that up. The settings `parents.*` bound what it may ask for.

    Example: `pisub mcp`
    """
    from pisub.mcp.server import serve

    serve()

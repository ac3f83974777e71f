"""pisub as an MCP server: for an agent that delegates, and for a child whose profile has tools."""

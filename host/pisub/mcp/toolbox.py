"""Every tool, and those that a capability shows."""

from typing import Any

from pisub.frames.capability import Capability
from pisub.mcp import children, delegating, looking
from pisub.mcp.tool import Tool

TOOLS = {
    name: each
    for module in (delegating, looking, children)
    for name, each in vars(module).items()
    if isinstance(each, Tool)
}


def listings(capability: Capability) -> list[dict[str, Any]]:
    return [TOOLS[name].listing() for name in capability.tools]

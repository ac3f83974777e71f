"""The tools that only a child has."""

from pisub.mcp.call import Call
from pisub.mcp.results import Result, present
from pisub.mcp.tool import tool
from pisub.runs import intents
from pisub.runs import siblings as others
from pisub.store import livemap


@tool("adds")
def signal_done(call: Call, summary: str = "") -> Result:
    """Say that your work is complete and ready for review. Then give your final message."""
    return {"recorded": intents.declare(call.child, "review", summary)}


@tool("destroys")
def land_self(call: Call, summary: str = "") -> Result:
    """Ask for your work to be merged into the user's files once you have ended and its checks pass. Then give your
    final message."""
    return {"recorded": intents.declare(call.child, "land", summary)}


@tool("reads")
def siblings(call: Call) -> Result:
    """List the agents that work beside you. send writes to one that is running."""
    names = ("id", "state", "profile", "label")
    runs = sorted(others.of(call.child), key=lambda run: not run.live)[:50]
    return {"you": call.child.id, "siblings": [present({name: getattr(run, name) for name in names}) for run in runs]}


@tool("reads")
def read_map(call: Call) -> Result:
    """Read the live map, and its revision."""
    now = livemap.read_map(call.child)
    return {"revision": now.revision, "map": livemap.as_changes(now)}


@tool("destroys")
def update_map(call: Call, revision: int, changes: tuple[str, ...]) -> Result:
    """Change the live map, if revision is still its current one (0 at first). Each change is "ID: finding",
    "ID < PARENT: finding", "ID -> ID" for a link, or "-ID" to remove a node and all below it."""
    return {"revision": livemap.update_map(call.child, changes, revision).revision}

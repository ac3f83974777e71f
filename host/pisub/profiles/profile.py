"""A role that a child can be given."""

from msgspec import Struct

from pisub.agents import Access
from pisub.config.schema import Context, Tools
from pisub.profiles.layers import Layer


class Profile(Struct, frozen=True, kw_only=True):
    name: str
    description: str = ""
    role: str = ""
    """What the child is told about its job, with the text of any skills. It is never expanded as a template."""
    agent: str | None = None
    model: str | None = None
    """It suits `agent` alone, and is dropped if the user picks another."""
    effort: str | None = None
    access: Access = "read"
    web: bool = False
    shell: bool = True
    """If false, the child should have no shell even where its access level has one."""
    context: Context = "fresh"
    timeout: float | None = None
    fallback: tuple[str, ...] = ()
    """Each is `AGENT` or `AGENT/MODEL`."""
    skills: tuple[str, ...] = ()
    """The names or paths of the skills whose text is in `role`."""
    verdict: bool = False
    """The child must close with a verdict."""
    delegate: bool = False
    """The child may start children of its own."""
    siblings: bool = False
    """The child may send messages to the other children of its launch."""
    tools: Tools = "none"
    """Which of pisub's own MCP tools the child gets."""
    source: str = ""
    """The file that defines it."""
    layer: Layer = "bundled"
    origins: dict[str, str] = {}
    """The file that set each field. The others have their defaults."""
    needs_trust: tuple[str, ...] = ()
    """What it asks for that an untrusted project may not. `find_profile` refuses a profile that has any."""
    notices: tuple[str, ...] = ()
    """What the user should hear at launch, such as a field that could not be honoured."""

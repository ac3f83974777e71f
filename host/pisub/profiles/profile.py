"""A role that a child can be given."""

from msgspec import field

from pisub.config.schema import ProfileSettings
from pisub.profiles.layers import Layer


class Profile(ProfileSettings, frozen=True, kw_only=True):
    """The settings in force for one name, and where they came from."""

    name: str
    source: str = ""
    """The file that defines it."""
    layer: Layer = "bundled"
    origins: dict[str, str] = field(default_factory=dict)
    """The file that set each field. The others have their defaults."""
    needs_trust: tuple[str, ...] = ()
    """What it asks for that an untrusted project may not. `find_profile` refuses a profile that has any."""
    notices: tuple[str, ...] = ()
    """What the user should hear at launch, such as a field that could not be honoured."""

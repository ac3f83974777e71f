"""Roles for children: the bundled ones, plugins', the user's and the project's."""

from pisub.profiles.catalog import find_profile
from pisub.profiles.profile import Profile

__all__ = ["Profile", "find_profile"]

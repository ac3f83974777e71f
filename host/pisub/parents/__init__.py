"""Makes an agent CLI a parent: installs pisub into it, and tells which of its sessions is calling."""

from pisub.parents.calling import calling_session

__all__ = ["calling_session"]

"""The kit for plugin authors."""

from pisub.testing.rig import Rig, Step

__all__ = ["Rig", "Step"]

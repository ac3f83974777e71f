"""The kit for plugin authors. Only `fixtures` and `conformance` need pytest."""

from pisub.testing.home import Home
from pisub.testing.model.server import ModelRequest, ScriptedModel
from pisub.testing.model.steps import script
from pisub.testing.rig import Rig, Step, rig_for
from pisub.testing.waiting import Gate, wait_until

__all__ = ["Gate", "Home", "ModelRequest", "Rig", "ScriptedModel", "Step", "rig_for", "script", "wait_until"]

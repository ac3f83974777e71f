from pisub.testing import rig_for
from pisub.testing.conformance import Conformance


class TestGemini(Conformance):
    rig = rig_for("gemini")

from pisub.testing import rig_for
from pisub.testing.conformance import Conformance


class TestEcho(Conformance):
    rig = rig_for("echo")

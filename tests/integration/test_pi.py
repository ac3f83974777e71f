from pisub.testing import rig_for
from pisub.testing.conformance import Conformance


class TestPi(Conformance):
    rig = rig_for("pi")

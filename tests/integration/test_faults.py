import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.timeout(900)
def test_every_run_ends_in_a_true_state_whatever_is_killed():
    script = Path(__file__).parents[1] / "faults.py"
    done = subprocess.run([sys.executable, script, "--runs", "16"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert sum(int(line.split()[-1]) for line in done.stdout.splitlines()) == 16

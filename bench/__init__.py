"""Benchmarks beside the peers. `python -m bench` runs them all; docs/performance.md has the method."""

import os
from pathlib import Path

TOOLS = Path(__file__).resolve().parents[1] / ".tools"
os.environ["PATH"] = f"{TOOLS / 'bin'}{os.pathsep}{os.environ['PATH']}"

"""Serves the scripted model on loopback, prints its address, and logs each request as a line of JSON."""

import argparse
import sys
from contextlib import suppress

import msgspec

from pisub.testing.model.server import ModelRequest, ScriptedModel

parser = argparse.ArgumentParser(prog="python -m pisub.testing.model", description=__doc__)
parser.add_argument("--port", type=int, default=0, help="a free one by default")
parser.add_argument("--log", type=argparse.FileType("a"), default=sys.stderr, help="standard error by default")
options = parser.parse_args()


def log(request: ModelRequest) -> None:
    options.log.write(msgspec.json.encode(request).decode() + "\n")
    options.log.flush()


model = ScriptedModel(options.port, log)
print(model.url, flush=True)
with suppress(KeyboardInterrupt):
    model.serve_forever()

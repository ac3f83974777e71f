"""Catches up on behalf of a resident process: conversation first, so that it can be searched the sooner."""

import sys

from pisub.errors import PisubError
from pisub.history import refresh

try:
    refresh(conversation=True)
    refresh()
except (PisubError, OSError) as error:
    sys.exit(str(error))

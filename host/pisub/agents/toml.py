"""Reads TOML that a person wrote."""

import re
from pathlib import Path
from typing import Any

from pisub.errors import PisubError


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    import tomllib

    # tomllib takes quadratic time over the parts of one dotted key.
    if re.search(r"""(?m)^[ \t\[]*+(?:(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+){100}""", text):
        raise PisubError(f"{path} is nested too deeply. Flatten it.")
    try:
        return tomllib.loads(text)
    except ValueError as error:
        fix = ' Put text and durations in straight quotes, like "10m".' if "value" in str(error).lower() else ""
        raise PisubError(f"{path} is not valid TOML: {error!s:.200}.{fix or ' Correct that line.'}") from None
    except RecursionError:
        raise PisubError(f"{path} is nested too deeply. Flatten it.") from None

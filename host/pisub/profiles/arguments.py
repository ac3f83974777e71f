"""Fills a template's `$1`, `$@` and `${ARGUMENTS:-default}`, by the rules that existing templates are written to."""

import re
from collections.abc import Sequence

from pisub.errors import PisubError

MAX_FILLED = 16 << 20

PLAIN = r"\$(?P<plain>[0-9]++|@|ARGUMENTS)"
BRACED = (
    r"\$\{(?P<name>[0-9]++|@|ARGUMENTS):-(?P<default>[^}]*+)\}"
    r"|\$\{@:(?P<start>[0-9]++)(?::(?P<length>[0-9]++))?\}"
)


def fill(template: str, arguments: Sequence[str]) -> str:
    """One pass: neither an argument nor a default is expanded again."""
    everything = " ".join(arguments)
    size = 0

    def value(match: re.Match[str]) -> str:
        nonlocal size
        groups = match.groupdict()
        if groups.get("start"):
            rest = arguments[max(_number(groups["start"]) - 1, 0) :]
            text = " ".join(rest[: _number(groups["length"])] if groups["length"] else rest)
        elif (name := groups["plain"] or groups["name"]).isdigit():
            text = arguments[_number(name) - 1] if 0 < _number(name) <= len(arguments) else ""
        else:
            text = everything
        if (size := size + len(text)) > MAX_FILLED:
            raise PisubError(f"The filled template would pass {MAX_FILLED:,} characters. Give it shorter arguments.")
        return text or groups.get("default") or ""

    # No braced form can end after the last brace. Looking for one there would take quadratic time.
    cut = template.rfind("}") + 1
    return re.sub(f"{BRACED}|{PLAIN}", value, template[:cut]) + re.sub(PLAIN, value, template[cut:])


def takes_arguments(template: str) -> bool:
    cut = template.rfind("}") + 1
    return bool(re.search(PLAIN, template) or re.search(BRACED, template[:cut]))


def split_arguments(text: str) -> list[str]:
    """Splits what was typed after a slash command. Unlike in a shell, a quote opens only at an argument's start."""
    arguments = []
    for match in re.finditer(r"""(?:(["'])((?:\\\1|(?!\1)[\s\S])*+)\1(\S*))|\S+""", text):
        quote = match[1]
        arguments.append(match[2].replace("\\" + quote, quote) + match[3] if quote else match[0])
    return arguments


def _number(digits: str) -> int:
    return int(digits.lstrip("0")[:12] or 0)  # `int` refuses thousands of digits

"""The one error type for users' mistakes."""

from collections.abc import Iterable


class PisubError(Exception):
    """Something that the user can put right. The message is one line: what is wrong, where, and what to do next."""


def unknown(kind: str, name: str, known: Iterable[str], way_out: str = "") -> PisubError:
    """The error for a name that does not exist, with the nearest one that does."""
    import difflib

    names = sorted(known)
    near = difflib.get_close_matches(name.lower(), names, n=1)
    guess = f" Did you mean {near[0]!r}?" if near else ""
    return PisubError(f"Unknown {kind} {name!r}.{guess} {way_out or 'Choose from: ' + ', '.join(names) + '.'}")


def os_problem(error: OSError) -> str:
    """What the system said, and of which file."""
    return f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}"

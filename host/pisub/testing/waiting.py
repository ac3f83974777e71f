"""Waits for conditions and never for a fixed time, so that a test holds on a machine of any speed."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar
from uuid import uuid4

PATIENCE = 120.0
_T = TypeVar("_T")


def wait_until(condition: Callable[[], _T | None], what: str = "the condition", timeout: float = PATIENCE) -> _T:
    """The first true value of `condition()`. Raises `TimeoutError` if there is none in time."""
    deadline, pause = time.monotonic() + timeout, 0.005
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {timeout:g} s in vain for {what}.")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return value


class Gate:
    """Holds replies until the test releases them: `{"say": "done", "hold": gate}`.

    It is a folder, so that it works across processes. A reply adds a file to it and waits while `closed` exists.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __str__(self) -> str:
        return str(self.folder)

    @property
    def arrivals(self) -> int:
        """How many replies have reached the gate so far."""
        return len(list(self.folder.glob("arrived-*")))

    def wait(self, count: int = 1) -> None:
        wait_until(lambda: self.arrivals >= count, f"{count} replies to reach the gate")

    def close(self) -> None:
        (self.folder / "closed").touch()

    def release(self) -> None:
        """Lets all replies through, now and later."""
        (self.folder / "closed").unlink(missing_ok=True)

    def pass_through(self) -> None:
        """The reply's side."""
        (self.folder / f"arrived-{uuid4().hex}").touch()
        while (self.folder / "closed").exists():
            time.sleep(0.02)

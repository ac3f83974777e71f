"""Wake-ups between a supervisor and everyone else, through two named pipes in the launch's folder.

`control` carries one-line orders to the supervisor. They need no disk space, so `stop` works on a full disk.

`pulse` carries nothing. The supervisor holds it open, and at each change puts a new one in its place and closes
the old. That wakes any number of waiters at once, and so does the supervisor's death.
"""

import errno
import os
import selectors
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from pisub.store.folder import RunFolder


def order(folder: RunFolder, verb: str, amount: float = 0) -> bool:
    """Tells the supervisor to do something about this run. False if there is no supervisor."""
    try:
        descriptor = os.open(folder.root.path / "control", os.O_WRONLY | os.O_NONBLOCK)
    except OSError as error:
        if error.errno in (errno.ENXIO, errno.ENOENT):
            return False
        raise
    try:
        os.write(descriptor, f"{verb} {folder.id} {amount}\n".encode())
    except BrokenPipeError:
        return False
    finally:
        os.close(descriptor)
    return True


class Signals:
    """The supervisor's ends of both pipes."""

    def __init__(self, launch: RunFolder) -> None:
        self._path = launch.path
        self.control = self._open_new("control")
        self._pulse = self._open_new("pulse")

    def orders(self) -> Iterator[tuple[str, str, float]]:
        """Each order that has arrived, as verb, run id and amount."""
        with suppress(BlockingIOError):
            for line in os.read(self.control, 1 << 16).decode().splitlines():
                verb, run_id, amount = line.split()
                yield verb, run_id, float(amount)

    def beat(self) -> None:
        with suppress(OSError):  # on a full disk, waiters fall back on their timeout
            old, self._pulse = self._pulse, self._open_new("pulse")
            os.close(old)

    def close(self) -> None:
        os.close(self.control)
        os.close(self._pulse)
        for name in ("control", "pulse"):
            (self._path / name).unlink(missing_ok=True)

    def _open_new(self, name: str) -> int:
        draft = self._path / f".{name}"
        draft.unlink(missing_ok=True)
        os.mkfifo(draft, 0o600)
        descriptor = os.open(draft, os.O_RDWR | os.O_NONBLOCK)
        draft.replace(self._path / name)
        return descriptor


@contextmanager
def listening(folders: Iterable[RunFolder]) -> Iterator[Callable[[float], None]]:
    """Gives a function that sleeps until one of the runs has changed since the block began, or for so many seconds.

    Enter the block, look at the runs, then call it: no change can fall between the look and the sleep.
    """
    with ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())
        between_beats = False
        for launch in {folder.root.id: folder.root for folder in folders}.values():
            try:
                descriptor = os.open(launch.path / "pulse", os.O_RDONLY | os.O_NONBLOCK)
                stack.callback(os.close, descriptor)
                os.read(descriptor, 1)
            except BlockingIOError:
                selector.register(descriptor, selectors.EVENT_READ)
                continue
            except FileNotFoundError:
                pass
            between_beats |= launch.supervised()

        def sleep(seconds: float) -> None:
            if between_beats:
                time.sleep(min(seconds, 0.002))
            else:
                selector.select(min(seconds, 1))  # also notices a launch that is resumed meanwhile

        yield sleep

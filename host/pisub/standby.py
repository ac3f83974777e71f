"""Starts supervisor processes, if need be before it is known what they will supervise.

A supervisor takes about as long to import its code as the command line does to import its own, so starting one
ahead halves the wait. One that is never given work exits when its caller does. This module runs before any
other, so it imports next to nothing.
"""

import os
import sys

_ahead: list["Standby"] = []


class Standby:
    """A supervisor that waits for its orders."""

    def __init__(self) -> None:
        orders, self._orders = os.pipe()
        self._replies, replies = os.pipe()
        self.environment = dict(os.environ)
        # -P keeps the current folder, which may be a stranger's repository, off the import path.
        self._pid = os.posix_spawn(
            sys.executable,
            [sys.executable, "-P", "-m", "pisub.supervisor"],
            self.environment,
            file_actions=[
                (os.POSIX_SPAWN_DUP2, orders, 0),
                (os.POSIX_SPAWN_DUP2, replies, 1),
                (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0),
            ],
            setsid=True,
            setsigmask=(),
        )
        os.close(orders)
        os.close(replies)

    def ask(self, orders: bytes) -> bytes:
        """Sends one line, and returns the one that the supervisor answers with: nothing if it has died."""
        from contextlib import suppress

        with open(self._replies, "rb") as replies:
            try:
                with open(self._orders, "wb") as pipe:
                    pipe.write(orders + b"\n")
                return replies.readline()
            except BrokenPipeError:
                return b""
            finally:
                with suppress(ChildProcessError):  # a caller that ignores SIGCHLD has none to reap
                    os.waitpid(self._pid, 0)  # it forked and exited, so that the supervisor is nobody's child


def start_ahead() -> None:
    if not _ahead:
        _ahead.append(Standby())


def take() -> Standby:
    """A supervisor with the present environment, which its children will inherit."""
    try:
        ready = _ahead.pop()
    except IndexError:
        return Standby()
    if ready.environment == os.environ:
        return ready
    ready.ask(b"")
    return Standby()

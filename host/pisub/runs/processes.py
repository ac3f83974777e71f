"""Finds and ends every process of a run, wherever it has moved.

Agents' shells leave the process group and the session, so neither says what belongs to a run. Two things do.
Everything that a supervisor starts inherits a variable, its mark, whose value is the run's id. And on Linux
the guard adopts every orphan, so even a process that cleared its environment stays below it.
"""

import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

from pisub.runs.workshop import remove_scratch
from pisub.store import RunFolder

GRACE_SECONDS = 3
_GIVE_UP_SECONDS = 10  # a process of another user, or one stuck in the kernel, cannot be ended


def end_marked(mark: str, run_id: str | None, guard: int | None = None) -> None:
    """Ends the processes of one run, or of all the supervisor's runs, with their descendants.

    Given an adopting guard, it looks only below that.
    """

    def find() -> set[psutil.Process]:
        pool = psutil.Process(guard).children(recursive=True) if guard else list(psutil.process_iter())
        parents, found = {}, set()
        for process in pool:
            with suppress(psutil.Error, OSError):
                parents[process] = process.ppid()
                if guard and run_id is None:
                    belongs = os.getsid(process.pid) != os.getsid(0)  # the guard and the supervisor share a session
                else:
                    belongs = (value := process.environ().get(mark)) is not None and run_id in (value, None)
                if belongs:
                    found.add(process)
        fresh = found
        while pids := {process.pid for process in fresh}:
            fresh = {process for process, parent in parents.items() if parent in pids} - found
            found = found | fresh
        return found

    _end(find)


def end_leftovers(folder: RunFolder) -> None:
    """Does what the guard of a killed supervisor does, in case it was killed too or has not finished."""
    if mark := folder.last_mark():
        end_marked(mark, None)
    remove_private_files(folder)


def remove_private_files(folder: RunFolder) -> None:
    """Deletes the settings that plugins passed to the children of a launch that has no supervisor."""
    (folder.root.path / "reserve").unlink(missing_ok=True)
    for each in (folder.root, *folder.root.children()):
        remove_scratch(each.path / "scratch")


def _end(find: Callable[[], set[psutil.Process]]) -> None:
    """SIGTERM first, so that CLIs can finish their journals. It looks again until nothing new has been started."""
    began, pause = time.monotonic(), 0.002
    asked: set[psutil.Process] = set()
    while alive := {process for process in find() | asked if process.pid != os.getpid() and _runs(process)}:
        waited = time.monotonic() - began
        if waited > _GIVE_UP_SECONDS:
            return
        for process in alive if waited > GRACE_SECONDS else alive - asked:
            with suppress(psutil.Error):
                process.send_signal(signal.SIGKILL if waited > GRACE_SECONDS else signal.SIGTERM)
                process.resume()
        asked = alive
        time.sleep(pause := min(pause * 2, 0.05))


def _runs(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False

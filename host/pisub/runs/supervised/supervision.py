"""What all the runs of one launch share while a supervisor holds it."""

import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import SimpleQueue

import anyio
from anyio.abc import TaskStatus

from pisub import registry
from pisub.agents import Notice, RunEvent
from pisub.config import Config
from pisub.runs.delegation import RUN_VARIABLE
from pisub.runs.plan import Plan
from pisub.runs.supervised.tracked import Tracked
from pisub.runs.supervised.wakeups import Wakeups
from pisub.store import Run, RunFolder
from pisub.store.catalog import mark_closed
from pisub.store.log import log
from pisub.store.signals import Signals

_CHORE_SECONDS = 10


class Supervision:
    def __init__(self, launch: RunFolder, config: Config, mark: str, guard: int | None, lock: int, signals: Signals):
        self.config = config
        self.wakeups = Wakeups()
        self.slots = anyio.Semaphore(config.limits.concurrency, fast_acquire=True)
        self.signals = signals
        self.mail: set[str] = set()
        """The runs that have been sent a message since they last looked."""
        self.expected: dict[tuple[str, str], float | None] = {}
        """The usual duration, by profile and agent."""
        self._mark, self._guard, self._lock = mark, guard, lock
        self._held = True
        self._tracked: dict[str, Tracked] = {}
        self._chores: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._worker = threading.Thread(target=self._do_chores, daemon=True)
        self._worker.start()
        self.root = self.track(launch, launch.request(Plan), None)

    def track(self, folder: RunFolder, plan: Plan, parent: Tracked | None) -> Tracked:
        self._tracked[folder.id] = tracked = Tracked(folder, plan, parent, self.announce)
        return tracked

    def forget(self, tracked: Tracked) -> None:
        del self._tracked[tracked.folder.id]
        self.wakeups.wake()

    @property
    def children_at_work(self) -> int:
        return len(self._tracked) - 1

    def marks(self, tracked: Tracked) -> dict[str, str]:
        """The variables that everything started for this run must carry."""
        return {self._mark: tracked.folder.id, RUN_VARIABLE: tracked.folder.id}

    async def sweep(self, tracked: Tracked) -> None:
        """Ends every process of the run. It cannot be cancelled."""
        from pisub.runs.processes import end_marked

        alone = tracked is self.root and not self.children_at_work
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(end_marked, self._mark, None if alone else tracked.folder.id, self._guard)

    def announce(self, run: Run, notable: bool) -> None:
        """Wakes whoever waits for the launch, and tells plugins of a notable change."""
        self.signals.beat()
        if notable:
            self.later(partial(_notify, run))

    def later(self, chore: Callable[[], object]) -> None:
        """Does something in the background that no run should wait for or fail by."""
        self._chores.put(chore)

    def release(self) -> None:
        """Gives up the launch. The caller holds its gate."""
        if self._held:
            self._held = False
            if self.root.run.state != "waiting" and not self.root.run.live:
                mark_closed(self.root.folder.id)
            os.close(self._lock)
            self.signals.close()

    def finish_chores(self) -> None:
        self._chores.put(None)
        self._worker.join(_CHORE_SECONDS)

    async def obey_orders(self) -> None:
        while self._held:
            await anyio.wait_readable(self.signals.control)
            for verb, run_id, amount in self.signals.orders() if self._held else ():
                if (tracked := self._tracked.get(run_id)) and verb == "stop":
                    tracked.halt()
                elif tracked and verb == "extend":
                    with suppress(OSError):  # the deadline has moved, even if the record cannot say so
                        tracked.extend(amount)
                elif verb == "mail":
                    self.mail.add(run_id)
            self.wakeups.wake()

    async def obey_signals(self, *, task_status: TaskStatus[None]) -> None:
        with anyio.open_signal_receiver(signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
            task_status.started()
            async for number in signals:
                if number != signal.SIGCHLD:
                    self.root.halt(f"Its supervisor got {signal.Signals(number).name}. `pisub resume` carries on.")
                self.wakeups.wake()

    def _do_chores(self) -> None:
        while chore := self._chores.get():
            with suppress(Exception):
                chore()


def _notify(run: Run) -> None:
    known = set(registry.problems())
    fields = {name: getattr(run, name) for name in RunEvent.__struct_fields__ if name != "run_id"}
    registry.notify(RunEvent(run_id=run.id, **fields))
    faults = [Notice(f"The plugin {name} {fault}") for name, fault in registry.problems().items() if name not in known]
    log(RunFolder(run.id), faults)

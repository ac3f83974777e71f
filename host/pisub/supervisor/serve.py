"""Reads one set of orders from standard input, answers on standard output, and sees the launch through."""

import errno
import os
import socket
import sys
from contextlib import suppress
from pathlib import Path

import anyio
import msgspec

from pisub import registry
from pisub.errors import PisubError
from pisub.places import state_dir
from pisub.runs.plan import Reply, Revive, Start
from pisub.runs.supervised.child import Child
from pisub.runs.supervised.conduct import Work, conduct
from pisub.runs.supervised.supervision import Supervision
from pisub.runs.supervised.tally import Outcome
from pisub.store import RunFolder
from pisub.supervisor.intake import Hold, take_charge

# Git sets these for its hooks. A child in a worktree that kept them would work on the user's own index.
_GIT_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")


def serve(mark: str, guard: int | None) -> None:
    for name in _GIT_HOOK_VARIABLES:
        os.environ.pop(name, None)
    anyio.run(_serve, mark, guard)


async def _serve(mark: str, guard: int | None) -> None:
    registry.problems()  # loads the plugins while the caller is still busy
    line = sys.stdin.buffer.readline()
    if not (line.strip() and line.endswith(b"\n")):
        return
    orders = msgspec.json.decode(line, type=Start | Revive)
    hold = None
    try:
        left, right = socket.socketpair()
        with left, right:
            left.send(b".")  # a sandbox that forbids this keeps the event loop from ever waking
        folder, hold = take_charge(orders, mark)
        reply = Reply(run_id=folder.id)
    except PisubError as error:
        reply = Reply(error=str(error))
    except OSError as error:
        reply = Reply(error=_unwritable(error))
    with suppress(BrokenPipeError):  # the run goes on without its caller
        os.write(1, msgspec.json.encode(reply) + b"\n")
    os.dup2(2, 0)
    os.dup2(2, 1)
    if hold:
        await _supervise(orders, folder, hold, mark, guard)


async def _supervise(orders: Start | Revive, folder: RunFolder, hold: Hold, mark: str, guard: int | None) -> None:
    supervision = Supervision(folder, orders.config, mark, guard, hold.lock, hold.signals)
    async with anyio.create_task_group() as services:
        await services.start(supervision.obey_signals)
        services.start_soon(supervision.obey_orders)
        services.start_soon(supervision.wakeups.relay)
        await conduct(supervision, supervision.root, _work(supervision, orders))
        services.cancel_scope.cancel()
    supervision.finish_chores()


def _work(supervision: Supervision, orders: Start | Revive) -> Work:
    revived = orders if isinstance(orders, Revive) else None
    if supervision.root.plan.job:
        return Child(supervision, supervision.root, revived.route if revived else None).turn
    from pisub.flows.engine import run_flow
    from pisub.runs.supervised.team import Team

    team = Team(supervision, retry=bool(revived and revived.retry))

    async def work(cwd: Path) -> Outcome:
        supervision.root.save()
        try:
            return await run_flow(team, cwd)
        finally:
            await supervision.sweep(supervision.root)

    return work


def _unwritable(error: OSError) -> str:
    problem = f"Cannot start a run, which is kept in {state_dir()}: {error.strerror}. Nothing was started."
    if error.errno in (errno.EROFS, errno.EACCES, errno.EPERM):
        return f"{problem} Inside an agent's sandbox, use pisub's MCP tools instead (`pisub install AGENT` adds them)."
    return f"{problem} Put that right, or set XDG_STATE_HOME to another place."

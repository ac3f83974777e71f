"""The children of a workflow, as its engine sees them."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
from msgspec import Struct
from msgspec.structs import replace

from pisub.runs.plan import Plan
from pisub.runs.supervised.child import Child
from pisub.runs.supervised.conduct import conduct, verify_in
from pisub.runs.supervised.supervision import Supervision
from pisub.runs.supervised.tracked import Tracked, first_record
from pisub.store import Run, RunFolder, Verification, inbox

_NOT_STARTED = "It has not started, because the workflow ended or is waiting before this step."


class Member(Struct, frozen=True):
    place: str
    """Where in the workflow it stands."""
    label: str | None
    phase: str | None
    plan: Plan


class Team:
    """A workflow is resumed by running its engine again from the top: a step that is done returns at once.

    A child's `step` is `PLACE#INPUT`, or the place alone while it is only expected and its task is not yet known.
    """

    def __init__(self, supervision: Supervision, retry: bool) -> None:
        self.supervision = supervision
        self.launch = supervision.root
        earlier = [child.stored() for child in self.launch.folder.children()]
        self._retried = {(run.id, run.ended) for run in earlier if retry}
        """The ends that a resume overrules. One that comes later, such as by `pisub stop`, stands."""
        self._folders = {run.step or "": RunFolder(run.id) for run in earlier}
        self._places = {step.partition("#")[0] for step in self._folders}
        self._expected: dict[str, Tracked] = {}
        self._unsaved: dict[str, str] = {}
        """The new `step` of a child that was expected. Its next save takes it along, which spares a flush."""
        self._begun: set[str] = set()
        self._at_work = 0

    @asynccontextmanager
    async def assembled(self) -> AsyncIterator[None]:
        """Children run inside this block, and none is left queued after it."""
        try:
            async with anyio.create_task_group() as group:
                group.start_soon(self._stop_expected)
                yield
                group.cancel_scope.cancel()
        finally:
            self._dismiss()

    def expect(self, member: Member) -> None:
        """Shows a child as queued before its turn."""
        folder = self._folders.get(member.place)
        if not folder and member.place not in self._places:
            folder = self._publish(member, member.place)
        if folder:
            tracked = self._expected[member.place] = self.supervision.track(folder, member.plan, self.launch)
            run = tracked.run
            if run.state != "queued" and ((run.id, run.ended) in self._retried or run.error == _NOT_STARTED):
                tracked.save(state="queued", error=None, ended=None)

    def enlist(self, member: Member, given: str) -> RunFolder:
        """The child that has this place and was `given` this input. With other input, it is another child."""
        step = f"{member.place}#{given}"
        if expected := self._expected.pop(member.place, None):
            self.supervision.forget(expected)
        if known := self._folders.get(step):
            if known.request(Plan).cwd != member.plan.cwd:  # the launch has a new worktree
                known.save_request(member.plan)
            return known
        if not (expected and (folder := self._folders.pop(member.place))):
            return self._publish(member, step)
        folder.save_request(member.plan)
        self._unsaved[folder.id] = step
        self._folders[step] = folder
        return folder

    async def run(self, folder: RunFolder) -> Run:
        """Runs the child to its end, or gives the end that it already came to.

        A child that asks a question is returned as `waiting` once no other is at work.
        """
        run = folder.stored()
        done = run.state == "waiting" or (run.state == "succeeded" and run.verdict != "incomplete")
        again = not done and (run.id, run.ended) in self._retried
        self._begun.add(folder.id)
        if again or run.state in ("queued", "lost"):
            run = await self._conduct(folder)
        await anyio.lowlevel.checkpoint()  # its siblings start before it looks whether any is at work
        while run.state == "waiting":
            if inbox.messages(folder, "waiting"):
                run = await self._conduct(folder)
                await anyio.lowlevel.checkpoint()
            elif self._at_work:
                await self.supervision.wakeups.sleep()
                run = folder.stored()
            else:
                break
        return run

    async def verify(self, command: str, cwd: Path) -> Verification:
        return await verify_in(self.supervision, self.launch, command, cwd)

    def _publish(self, member: Member, step: str) -> RunFolder:
        folder = self.launch.folder.child(len(self._folders) + 1)
        folder.publish(
            member.plan, first_record(folder.id, member.plan, step=step, label=member.label, phase=member.phase)
        )
        self._folders[step] = folder
        self._places.add(member.place)
        return folder

    async def _conduct(self, folder: RunFolder) -> Run:
        tracked = self.supervision.track(folder, folder.request(Plan), self.launch)
        if step := self._unsaved.pop(folder.id, None):
            tracked.stage(step=step, cwd=tracked.plan.cwd)
        self._at_work += 1
        try:
            if tracked.run.state != "queued":
                tracked.save(state="queued", question=None, error=None, verdict=None, ended=None)
            return await conduct(self.supervision, tracked, Child(self.supervision, tracked).turn)
        finally:
            self._at_work -= 1
            self.supervision.forget(tracked)

    async def _stop_expected(self) -> None:
        """Carries out `pisub stop` for a child whose turn has not come."""
        while True:
            for tracked in self._expected.values():
                if tracked.scope.cancel_called and tracked.run.live:
                    tracked.save(state="stopped", error=tracked.interruption().error, ended=time.time())
            await self.supervision.wakeups.sleep()

    def _dismiss(self) -> None:
        while self._expected:
            self.supervision.forget(self._expected.popitem()[1])
        current = {step.partition("#")[0] for step, folder in self._folders.items() if folder.id in self._begun}
        for step, folder in self._folders.items():
            if folder.id in self._begun:
                continue
            run, replaced = folder.stored(), step.partition("#")[0] in current
            if run.state == "queued" or (replaced and run.state in ("waiting", "lost")):
                why = "Its input changed, so another child took its place." if replaced else _NOT_STARTED
                with suppress(OSError):  # the launch's own end matters more
                    folder.save(replace(run, state="stopped", error=why, question=None, ended=time.time()))

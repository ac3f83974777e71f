"""The children of a workflow, as its engine sees them."""

from pathlib import Path

import anyio

from pisub.runs.plan import Plan
from pisub.runs.supervised.checks import run_check
from pisub.runs.supervised.child import Child
from pisub.runs.supervised.conduct import conduct
from pisub.runs.supervised.supervision import Supervision
from pisub.runs.supervised.tracked import first_record
from pisub.store import Run, RunFolder, Verification, inbox


class Team:
    """A workflow is resumed by running its engine again from the top: a step that is done returns at once."""

    def __init__(self, supervision: Supervision, retry: bool) -> None:
        self.supervision = supervision
        self.launch = supervision.root
        self._retry = retry
        self._folders = {child.stored().step: child for child in self.launch.folder.children()}
        self._begun: set[str] = set()

    async def run(self, step: str, plan: Plan, *, label: str | None = None, phase: str | None = None) -> Run:
        """Runs the child that `step` names to its end, or gives the end that it already came to.

        A child that asks a question is returned as `waiting` once no other is at work.
        """
        await anyio.lowlevel.checkpoint()
        if not (folder := self._folders.get(step)):
            folder = self._folders[step] = self.launch.folder.child(len(self._folders) + 1)
            folder.publish(plan, first_record(folder.id, plan, step=step, label=label, phase=phase))
        run = folder.stored()
        done = run.state == "waiting" or (run.state == "succeeded" and run.verdict != "incomplete")
        again = self._retry and not done and step not in self._begun
        self._begun.add(step)
        if again or run.state in ("queued", "lost"):
            run = await self._conduct(folder)
        while run.state == "waiting":
            if inbox.messages(folder, "waiting"):
                run = await self._conduct(folder)
            elif self.supervision.children_at_work:
                await self.supervision.wakeups.sleep()
                run = folder.stored()
            else:
                break
        await anyio.lowlevel.checkpoint_if_cancelled()
        return run

    async def verify(self, command: str, cwd: Path) -> Verification:
        return await run_check(self.supervision, self.launch, command, cwd, "verify")

    async def _conduct(self, folder: RunFolder) -> Run:
        tracked = self.supervision.track(folder, folder.request(Plan), self.launch)
        try:
            if tracked.run.state != "queued":
                tracked.save(state="queued", question=None, error=None, verdict=None, ended=None)
            return await conduct(self.supervision, tracked, Child(self.supervision, tracked).turn)
        finally:
            self.supervision.forget(tracked)

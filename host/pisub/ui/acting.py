"""From a key to an action: read the run again, ask the person, act off the UI thread, and say what came of it."""

from collections.abc import Callable
from functools import partial

from textual.screen import ModalScreen
from textual.widget import Widget

from pisub.errors import PisubError
from pisub.runs.summary import who
from pisub.store import Run
from pisub.ui import actions
from pisub.ui.actions import Action
from pisub.ui.dialogs import Ask, Compose, Confirm, complain, tell
from pisub.ui.memory import Memory
from pisub.ui.pane import in_thread


async def act(owner: Widget, memory: Memory, run_id: str, key: str, changed: Callable[[], None]) -> None:
    try:  # not in a thread: the keys that follow must find the dialog open
        run, action = actions.prepare(run_id, key)
    except (PisubError, OSError) as error:
        complain(owner, str(error))
        return changed()

    def perform(text: str) -> str:
        outcome = actions.perform(action, run, text)
        if action.needs == "message":
            memory.swap_draft(run.id, [text], "")
        return outcome

    def answered(text: str | None) -> None:
        changed() if text is None else in_thread(owner, partial(perform, text), done, failed, must_finish=True)

    def done(outcome: str) -> None:
        tell(owner, outcome)
        changed()

    def failed(why: str) -> None:
        complain(owner, why + " Your draft is kept." * (action.needs == "message"))
        changed()

    return await owner.app.push_screen(_dialog(run, action, memory), answered)


def _dialog(run: Run, action: Action, memory: Memory) -> ModalScreen[str | None]:
    title = f"{action.name.capitalize()} · {who(run)} · {run.id}"
    if action.needs == "message":
        return Compose(title, run.question or run.title, action.prompt, memory, run.id)
    if action.needs == "duration":
        return Ask(title, run.title, action.prompt, "10m")
    return Confirm(title, run.title, action.prompt, action.name)

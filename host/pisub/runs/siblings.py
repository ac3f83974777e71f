"""Messages between the children of one workflow, where their profiles allow them."""

from pisub import frames
from pisub.agents.launch import ACCESS_LEVELS
from pisub.errors import PisubError
from pisub.runs.plan import Plan
from pisub.store import Run, RunFolder, inbox
from pisub.store.signals import order

MOST_MESSAGES = 50
"""From siblings to one child. Two agents can otherwise thank each other until their time is up."""


def of(run: RunFolder) -> list[Run]:
    return [child for child in run.root.load().children if child.id != run.id]


def at_work(run: RunFolder) -> list[RunFolder]:
    return [RunFolder(sibling.id) for sibling in of(run) if sibling.live]


def post(sender: RunFolder, to: RunFolder, text: str) -> inbox.Message:
    """A sibling that has asked a question gets nothing, since it would take any message for its caller's answer."""
    own, theirs = sender.request(Plan).job, to.request(Plan).job
    if not (own and own.siblings):
        raise PisubError(f"The profile of run {sender.id} does not allow it to write to siblings (`siblings: true`).")
    if not theirs or to.id == sender.id:
        others = ", ".join(run.id for run in of(sender)) or "none"
        raise PisubError(f"Run {to.id} is no sibling of {sender.id}. Its siblings are: {others}.")
    if not theirs.siblings and ACCESS_LEVELS.index(theirs.access) > ACCESS_LEVELS.index(own.access):
        raise PisubError(f"Run {to.id} has more access than {sender.id}, and its profile takes no sibling's messages.")
    inbox.check_size(text)
    text = frames.checked_body(text)
    with to.gate():
        if not (now := to.load()).live:
            raise PisubError(f"Run {to.id} is {now.state}, and takes no message from a sibling.")
        if len(inbox.messages(to)) >= MOST_MESSAGES:
            raise PisubError(f"Run {to.id} has had {MOST_MESSAGES} messages. Put the rest in your final message.")
        message = inbox.post(to, text, f"run {sender.id}, an agent that works beside you")
        order(to, "mail")
    return message

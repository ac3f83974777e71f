"""Turns a child's stored messages into the text that it is given."""

from collections.abc import Sequence

from pisub import frames
from pisub.runs.supervised.tracked import Tracked
from pisub.store import inbox


def texts_of(batch: Sequence[inbox.Message]) -> list[str]:
    return [frames.message_text(message.text, message.sender) for message in batch]


def take_for_steering(tracked: Tracked) -> list[str]:
    """The messages that wait, now marked as delivered: the caller gives them to the running child."""
    batch = inbox.messages(tracked.folder, "waiting")
    inbox.stamp(tracked.folder, batch, "delivered")
    return texts_of(batch)

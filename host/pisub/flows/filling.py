"""Fills a step's placeholders with data, and makes the result fit its CLI."""

import json
from collections.abc import Mapping
from typing import Any

from pisub.errors import PisubError
from pisub.flows.artifacts import Artifacts
from pisub.flows.flow import Step
from pisub.flows.placeholders import Slot, slots
from pisub.text import head_and_tail

MOST_DATA_BYTES = 400_000  # about 100,000 tokens: a CLI may take far more than its model can


def structured(slot: Slot, text: str) -> Any:
    """The part of a JSON text that the slot names."""
    try:
        value = json.loads(text)
        for field in slot.fields:
            value = value[int(field) if isinstance(value, list) else field]
    except (ValueError, LookupError, TypeError):
        raise PisubError(
            f"There is no {slot}: the step that gives it did not succeed, or left it out. "
            "List the field under `required` in that step's schema."
        ) from None
    return value


def as_text(value: Any) -> str:
    """JSON may spell half of a surrogate pair, which no prompt can hold."""
    return (
        (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)).encode(errors="replace").decode()
    )


def fill(step: Step, values: Mapping[Slot, str], artifacts: Artifacts) -> str:
    """Short values stay whole, and the long ones share the room that is left."""
    left = min(MOST_DATA_BYTES, step.room - sum(len(part.encode()) for part in step.task if isinstance(part, str)))
    waiting = sorted(slots(step.task), key=lambda slot: len(values[slot].encode()), reverse=True)
    fitted: dict[Slot, str] = {}
    while waiting:
        share, slot = left // len(waiting), waiting.pop()
        if slot not in fitted:
            fitted[slot] = _cut(values[slot], share, artifacts)
        left -= len(fitted[slot].encode())
    return "".join(part if isinstance(part, str) else fitted[part] for part in step.task)


def _cut(text: str, room: int, artifacts: Artifacts) -> str:
    if len(text.encode()) <= max(room, 0):
        return text
    whole, size = str(artifacts.keep_whole(text, ".txt")), max(min(room, len(text)), 1)
    while len((cut := head_and_tail(text, size, whole)).encode()) > room and size:
        size = size * 9 // 10
    return cut

import json
import time

import pytest

from pisub.errors import PisubError
from pisub.places import state_dir
from pisub.ui.memory import Memory


def opened():
    (memory := Memory()).sync()
    return memory


@pytest.mark.anyio
async def test_drafts_pins_the_filter_the_selection_and_unread_marks_survive_reopening(ui, past_run):
    for number in range(1, 4):
        past_run(number)
    async with ui() as person:
        await person.filters("job")
        await person.press("u", "end", "p", "r", *"half a thought", "escape")
    past_run(4, ended=time.time() + 60), past_run(5, "Unrelated")
    async with ui() as person:
        await person.sees("Job 4.", without="Unrelated")
        rows = [line for line in person.screen.splitlines() if "Job " in line]
        assert [(row.partition("Job ")[2][0], "•" in row) for row in rows] == [
            ("1", False),
            ("4", True),
            ("3", True),
            ("2", False),
        ]
        assert "draft · ★" in rows[0]
        await person.press("r")
        await person.sees("half a thought")
        await person.press("escape", "down", "enter")
        await person.sees("Details")
        await person.press("escape")
        await person.until(lambda: person.screen.count("•") == 1)
    assert (state_dir() / "ui.json").stat().st_mode & 0o777 == 0o600


def test_two_open_uis_keep_each_others_drafts_even_for_one_run(active_home):
    left, right = opened(), opened()
    left.swap_draft("a", [], "left on a"), left.swap_draft("b", [], "left on b"), left.toggle_pin("a")
    right.swap_draft("b", [], "right on b"), right.toggle_pin("b")
    left.sync(), right.sync()
    left.swap_draft("b", ["left on b"], "left on b, longer")
    left.sync()
    assert opened().now.drafts == {"a": ["left on a"], "b": ["right on b", "left on b, longer"]}
    assert right.stale
    assert left.now.pins == ["a", "b"]


def test_a_newer_file_is_left_alone_and_a_damaged_one_is_set_aside(active_home):
    memory, path = opened(), state_dir() / "ui.json"
    memory.swap_draft("a", [], "mine")
    path.write_text(newer := json.dumps({"version": 2, "drafts": 7}))
    with pytest.raises(PisubError, match="newer pisub"):
        memory.sync()
    assert path.read_text() == newer
    path.write_text("{half")
    with pytest.raises(PisubError, match="damaged"):
        memory.sync()
    memory.sync()
    assert opened().now.drafts == {"a": ["mine"]}
    assert [each.read_text() for each in state_dir().glob("*.damaged")] == ["{half"]

from pisub.testing import script


def run(home, task, *options, code=0):
    return home.json("run", "scout", task, "--agent", "echo", *options, code=code)


def test_echo_repeats_its_task_and_counts_what_it_inherited(home):
    first = run(home, "One.")
    assert first["output"] == "echo: One."
    assert run(home, "Two.", "--fork", first["id"])["output"] == "echo (after 2 earlier messages): Two."


def test_a_script_carries_on_in_a_resumed_turn_even_after_a_torn_journal_line(home):
    first = run(home, script({"say": "First."}, {"say": "Second."}))
    with open(home.path / f".local/state/pisub-echo/{first['session_id']}.jsonl", "a") as journal:
        journal.write('{"type": "assis')
    assert home.json("resume", "last", "More.")["output"] == "Second."
    assert home.json("resume", "last", "Again.")["output"] == "echo (after 4 earlier messages): Again."


def test_an_exit_without_an_end_event_and_a_malformed_script_fail(home):
    assert run(home, script({"say": "Half.", "exit": 0}), code=1)["state"] == "failed"
    assert "JSONDecodeError" in run(home, "%%[oops]%%", code=1)["error"]


def test_a_child_that_hangs_after_its_answer_is_reaped_and_its_answer_kept(home):
    assert run(home, script({"say": "Done.", "hang": True}))["output"] == "Done."
    assert home.survivors(120) == []

import json
from pathlib import Path

import pytest

from pisub.agents import Failed, Finished, Model, Notice, Started, ToolStarted, Usage, Used
from pisub_pi import Pi
from pisub_pi.stream import PiReader

STREAMS = Path(__file__).parents[1] / "samples/pi/streams"
SETTLED = {"type": "agent_settled", "aborted": False}


def feed(reader, *lines):
    return [event for line in lines for event in reader.stdout(json.dumps(line).encode())]


def sample(name):
    return feed(PiReader("id"), *map(json.loads, (STREAMS / f"{name}.jsonl").read_bytes().splitlines()))


def reply(text="", **more):
    message = {"role": "assistant", "model": "m", "stopReason": "stop", "content": [{"type": "text", "text": text}]}
    return {"type": "message_end", "message": message | more}


def accepted(disposition):
    return {"type": "response", "command": "prompt", "success": True, "data": {"disposition": disposition}}


def test_a_success_has_its_last_text_and_the_sum_of_its_replies():
    events = sample("success")
    assert events[0] == Started("id")
    assert ToolStarted("bash", "cat note.txt # jaxmurdle") in events
    assert events[-3:] == [Model("mock-1"), Used(Usage(120, 80, 0, 20, None, False)), Finished("Found kelvorant.")]


@pytest.mark.parametrize(("name", "kind", "retries"), [("401", "login", 0), ("429", "limit", 3)])
def test_an_api_error_fails_once_at_the_end(name, kind, retries):
    *before, last = sample(name)
    assert last.kind == kind
    assert [type(event) for event in before] == [Started, *[Notice] * retries]


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ('{"error": {"code": 429, "message": "slow down"}}', "limit"),
        ("OpenAI API error (401): bad key", "login"),
        ("You have hit your usage limit.", "limit"),
        ("400 Your credit balance is too low", "limit"),
        ("500 failed after 401 tokens", "other"),
        ("Connection error.", "other"),
    ],
)
def test_each_providers_wording_has_its_kind(message, kind):
    assert feed(PiReader("id"), reply(stopReason="error", errorMessage=message), SETTLED) == [Failed(kind, message)]


@pytest.mark.parametrize(
    "lines", [[reply("Half", stopReason="length"), SETTLED], [reply("x"), SETTLED | {"aborted": True}], [SETTLED]]
)
def test_a_cut_off_aborted_or_empty_turn_is_no_success(lines):
    assert isinstance(feed(PiReader("id"), *lines)[-1], Failed)


def test_a_message_that_crosses_the_end_of_the_turn_holds_back_the_finish():
    reader = PiReader("id")
    reader.steer("Task")
    feed(reader, accepted("started"), reply("Old."))
    reader.steer("More")
    assert feed(reader, SETTLED, accepted("started")) == []
    assert feed(reader, reply("New."), SETTLED)[-1] == Finished("New.")


def test_a_task_that_an_extension_swallows_fails_at_once():
    reader = PiReader("id")
    reader.steer("Task")
    assert isinstance(feed(reader, accepted("handled"))[-1], Failed)


def test_usage_includes_compaction_and_the_model_is_the_providers_own_name():
    usage = {"input": 5, "output": 1, "cacheWrite": 2, "cost": {"total": 0.25}}
    compaction = {"type": "compaction_end", "result": {"summary": "x", "usage": usage}}
    events = feed(PiReader("id"), reply(usage=usage, responseModel="m-2027"), compaction)
    assert (events[0], events[-1]) == (Model("m-2027"), Used(Usage(10, 0, 4, 2, 0.5)))


def test_a_session_is_located_by_its_whole_id_only():
    env = {"HOME": str(STREAMS.parent / "home")}
    session_id = "70933c9d-726c-4b68-a2cb-514ab168300f"
    assert Pi().locate(session_id, env).name.endswith(f"{session_id}.jsonl")
    assert Pi().locate(session_id[:8], env) is Pi().locate(session_id[9:], env) is None


def test_doctor_takes_an_empty_login_file_for_no_login(tmp_path):
    env = {"PI_CODING_AGENT_DIR": str(tmp_path)}
    (tmp_path / "auth.json").write_text("{}")
    assert next(iter(Pi().diagnose(env))).level == "warning"
    billing = next(iter(Pi().diagnose(env | {"OPENAI_API_KEY": "secret"})))
    assert "OPENAI_API_KEY" in billing.text
    assert "secret" not in billing.text

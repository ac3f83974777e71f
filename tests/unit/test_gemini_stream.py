import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from pisub.agents import Failed, Finished, Model, Notice, Started, ToolStarted, Usage, Used
from pisub_gemini.stream import GeminiReader

STREAMS = Path(__file__).parents[1] / "samples/gemini/streams"


def sample(name, exit_code):
    reader = GeminiReader()
    lines = (STREAMS / f"{name}.jsonl").read_bytes().splitlines()
    return [*(event for line in lines for event in reader.stdout(line)), *reader.close(exit_code)]


def line(**fields):
    return json.dumps(fields).encode()


def test_the_answer_is_the_text_after_the_last_tool():
    events = sample("success", 0)
    assert events[0] == Started("c511c334-ae7c-4501-aeb2-ce80b9dcb47e")
    assert ToolStarted("run_shell_command", "cat note.txt # zorpentill") in events
    assert events[-3:] == [Model("gemini-2.5-pro"), Used(Usage(120, 80, 0, 20)), Finished("Found arvendusk.")]


@pytest.mark.parametrize(
    ("name", "code", "kind"), [("401", 145, "login"), ("429", 173, "limit"), ("401", 244, "other")]
)
def test_the_exit_code_tells_the_kind_of_an_api_error(name, code, kind):
    _, failure = sample(name, code)
    assert failure.kind == kind
    assert "scripted failure" in failure.message


def test_a_bad_key_is_a_login_failure_though_its_status_is_400():
    reader = GeminiReader()
    reader.stdout(line(type="result", status="error", error={"message": "[API Error: API key not valid.]"}))
    assert [event.kind for event in reader.close(400 % 256)] == ["login"]


def test_an_empty_reply_fails_with_the_warning_before_it():
    reader = GeminiReader()
    reader.stdout(line(type="error", severity="error", message="The model returned nothing."))
    reader.stdout(line(type="result", status="error"))
    assert reader.close(0) == [Failed("other", "The model returned nothing.")]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("failed with status 503. Retrying with backoff... ApiError: x", "other"),
        ("failed with status 429. Retrying with backoff...", "limit"),
        ("failed: Quota exceeded. Retrying after 9000ms...", "limit"),
    ],
)
def test_a_second_retry_ends_the_attempt(text, kind):
    assert [type(event) for event in GeminiReader().stderr(f"Attempt 1 {text}".encode())] == [Notice]
    assert [event.kind for event in GeminiReader().stderr(f"Attempt 2 {text}".encode())] == [kind]


def test_live_usage_counts_each_new_reply_once_and_gives_way_to_the_total():
    reader = GeminiReader()
    tokens = {"input": 100, "cached": 40, "output": 10, "thoughts": 5}
    reply = {"type": "gemini", "model": "real", "tokens": tokens, "timestamp": datetime.now(UTC).isoformat()}
    assert not reader.journal(line(**reply | {"id": "inherited", "timestamp": "2020-01-01T00:00:00Z"}))
    assert reader.journal(line(id="a", **reply)) == [Model("real"), Used(Usage(60, 40, 0, 15, complete=False))]
    assert not reader.journal(line(id="a", **reply))
    stats = {"total_tokens": 230, "input_tokens": 200, "cached": 80, "output_tokens": 20, "models": {"router": {}}}
    assert reader.stdout(line(type="result", status="success", stats=stats))[0] == Used(Usage(120, 80, 0, 30))
    assert reader.journal(line(id="b", **reply)) == [Model("real")]

import json
from pathlib import Path

import pytest

from pisub.agents import Denied, Failed, Finished, Model, Notice, Said, Started, ToolEnded, ToolStarted, Usage, Used
from pisub_codex.stream import CodexReader

STREAMS = Path(__file__).parents[1] / "samples/codex/streams"


def recorded(name, **options):
    reader = CodexReader(**options)
    lines = (STREAMS / f"{name}.jsonl").read_bytes().splitlines()
    return [*(event for line in lines for event in reader.stdout(line)), *reader.close(0)]


def said(line):
    return list(CodexReader().stdout(json.dumps(line).encode()))


def record(reader, kind, time="2027-01-02T12:00:00.000Z", **payload):
    return list(reader.journal(json.dumps({"timestamp": time, "type": kind, "payload": payload}).encode()))


def test_a_recorded_success_gives_its_visible_text_and_tools_and_the_last_message_is_the_answer():
    assert recorded("success") == [
        Started("01a2d675-5fd4-7653-b2fe-c6e871ec5094"),
        Said("kwistomer"),
        ToolStarted("shell", "/bin/bash -lc 'cat note.txt # dwelfaric'"),
        ToolEnded("shell"),
        Said("movrantis"),
        Finished("movrantis"),
        Used(Usage(120, 80, 0, 20)),
    ]


def test_a_forks_total_is_not_taken_for_its_own_usage():
    assert recorded("fork", fresh=False)[1:] == [Said("vipnorrel"), Finished("vipnorrel")]


@pytest.mark.parametrize(("name", "kind"), [("401", "login"), ("429", "limit"), ("usage-limit", "limit")])
def test_a_recorded_api_error_fails_once_with_its_kind(name, kind):
    assert [event.kind for event in recorded(name) if isinstance(event, Failed | Finished)] == [kind]


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("Your access token could not be refreshed. Please log out and sign in again.", "login"),
        ("Quota exceeded. Check your plan and billing details.", "limit"),
        ("unexpected status 404 Not Found: no model gpt-401", "other"),
    ],
)
def test_a_failure_is_told_by_its_words(message, kind):
    assert said({"type": "turn.failed", "error": {"message": message}}) == [Failed(kind, message)]


@pytest.mark.parametrize(
    ("message", "event"),
    [
        ("2/5 (unexpected status 401 Unauthorized)", Notice),
        ("3/5 (unexpected status 401 Unauthorized)", Failed),
        ("3/5 (unexpected status 503 Service Unavailable)", Failed),
        ("5/5 (unexpected status 403 Forbidden, url: wss://example.invalid)", Notice),
        ("5/5 (stream disconnected before completion)", Notice),
    ],
)
def test_only_hopeless_retries_are_cut_short(message, event):
    assert [type(each) for each in said({"type": "error", "message": f"Reconnecting... {message}"})] == [event]


def test_the_journal_gives_the_model_and_each_reply_of_this_attempt_once():
    reader = CodexReader(since="2027-01-02T12:00:00.000")
    usage = {"input_tokens": 100, "cached_input_tokens": 40, "cache_write_input_tokens": 5, "output_tokens": 10}
    assert record(reader, "token_usage_record", "2027-01-02T11:59:59.999Z", response_id="old", usage=usage) == []
    assert record(reader, "turn_context", model="m") == [Model("m")]
    for response_id in "aab":
        events = record(reader, "token_usage_record", response_id=response_id, model="m", usage=usage)
    assert events == [Used(Usage(110, 80, 10, 20))]


@pytest.mark.parametrize(("code", "confined", "events"), [(1, True, [Denied("shell")]), (0, True, []), (1, False, [])])
def test_a_denial_is_a_failed_command_that_met_the_sandbox(code, confined, events):
    output = f"Process exited with code {code}\nOutput:\ntouch: Read-only file system"
    assert record(CodexReader(confined=confined), "response_item", type="function_call_output", output=output) == events

import json
from contextlib import suppress
from pathlib import Path

import msgspec
import pytest

from pisub.agents import Denied, Failed, Finished, Model, Notice, Said, Started, ToolEnded, ToolStarted, Usage, Used
from pisub_claude.stream import ClaudeReader

STREAMS = Path(__file__).parents[1] / "samples/claude/streams"


def feed(reader, *lines):
    events = []
    for line in lines:
        with suppress(msgspec.DecodeError):
            events += reader.stdout(line if isinstance(line, bytes) else json.dumps(line).encode())
    return events


def recorded(name):
    return feed(ClaudeReader(), *(STREAMS / f"{name}.jsonl").read_bytes().splitlines())


def result(**fields):
    return {"type": "result", "subtype": "success", "is_error": False, "result": "Done."} | fields


def account(**fields):
    counts = {"inputTokens": 7, "cacheReadInputTokens": 5, "cacheCreationInputTokens": 3, "outputTokens": 2}
    return {"model_usage_since_last_result": {"m": counts | {"costUSD": 0.5} | fields}}


def partial(kind, **fields):
    return {"type": "stream_event", "event": {"type": kind} | fields}


def start(message_id):
    usage = {"input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": 1}
    return partial("message_start", message={"id": message_id, "model": "m", "content": [], "usage": usage})


def test_a_recorded_success_gives_its_visible_text_tools_model_and_cost():
    events = recorded("success")
    assert [event for event in events if not isinstance(event, Used)] == [
        Started("7a97166a-35b9-4d85-995d-57e0259a9ea3"),
        Model("claude-opus-5-6"),
        Said("jompreth"),
        ToolStarted("Bash", "cat note.txt # wexlorbit"),
        ToolEnded("Bash"),
        Said("drovanik"),
        Finished("drovanik"),
    ]
    assert events[-2] == Used(Usage(120, 80, 0, 20, 0.000896))


@pytest.mark.parametrize(
    ("name", "kind", "words"), [("401", "login", "401"), ("429", "limit", "429"), ("usage-limit", "limit", "resets")]
)
def test_a_recorded_api_error_fails_with_its_kind_and_is_no_answer(name, kind, words):
    events = recorded(name)
    assert (events[-1].kind, words in events[-1].message) == (kind, True)
    assert not [event for event in events if isinstance(event, Said | Finished | Model)]


@pytest.mark.parametrize(
    "fields",
    [
        {"subtype": "error_during_execution", "terminal_reason": "aborted_tools"},
        {"terminal_reason": "hook_stopped"},
        {"is_error": True, "result": None, "errors": ["No conversation found"]},
    ],
)
def test_a_turn_that_was_cut_short_has_failed(fields):
    (event,) = feed(ClaudeReader(), result(**fields))
    assert isinstance(event, Failed)
    assert "Done." not in event.message


def test_a_refused_login_is_retried_twice_and_an_overload_as_often_as_the_cli_likes():
    def kinds(status):
        retries = [{"type": "system", "subtype": "api_retry", "attempt": n, "error_status": status} for n in (1, 2, 3)]
        return [type(event) for event in feed(ClaudeReader(), *retries)]

    assert kinds(401) == [Notice, Notice, Failed]
    assert kinds(529) == kinds(None) == [Notice] * 3


def test_live_usage_is_exact_after_each_reply_and_has_a_cost_only_after_a_turn():
    reader, end = ClaudeReader(), partial("message_delta", delta={}, usage={"output_tokens": 10})
    assert feed(reader, start("a"))[-1] == Used(Usage(60, 40, 0, 1, None, complete=False))
    assert feed(reader, end, start("b"), end)[-1] == Used(Usage(120, 80, 0, 20))
    assert feed(reader, result(**account()))[0] == Used(Usage(7, 5, 3, 2, 0.5))
    assert feed(reader, start("c"), end)[-1] == Used(Usage(67, 45, 3, 12))
    assert feed(reader, result(**account()))[0] == Used(Usage(14, 10, 6, 4, 1.0))


def test_a_guessed_price_is_no_cost():
    events = feed(ClaudeReader(), result(**account(costBasis="unknown")), result(**account()))
    assert [event.usage.cost_usd for event in events if isinstance(event, Used)] == [None, None]


def test_the_end_is_held_back_until_every_message_is_answered():
    reader = ClaudeReader()
    first, second = (json.loads(reader.steer(text))["uuid"] for text in ("One.", "Two."))
    assert feed(reader, result(user_message_uuids=[first])) == []
    assert feed(reader, result(user_message_uuids=[second], result="Both.")) == [Finished("Both.")]


def test_a_denial_is_told_once():
    denial = {"tool_name": "Write", "tool_use_id": "t"}
    live = {"type": "system", "subtype": "permission_denied"} | denial
    assert feed(ClaudeReader(), live, result(permission_denials=[denial])) == [Denied("Write"), Finished("Done.")]


def test_a_text_that_was_cut_off_is_kept():
    reader = ClaudeReader()
    deltas = [{"text": "The first"}, {"thinking": "hidden"}, {"text": " half"}]
    feed(reader, start("a"), *(partial("content_block_delta", delta=delta) for delta in deltas))
    assert list(reader.close(None)) == [Said("The first half")]


def test_a_server_of_the_run_that_did_not_start_fails_it():
    servers = [{"name": name, "status": "failed"} for name in ("users", "pisub")]
    events = feed(ClaudeReader(["pisub"]), {"type": "system", "subtype": "init", "mcp_servers": servers})
    assert events == [Failed("other", "The MCP server 'pisub' did not start.")]

import json
from pathlib import Path

import pytest

from pisub.agents import Failed, Finished, Notice, PisubError, Said, Usage, Used
from pisub_opencode.access import refuse_plugins
from pisub_opencode.stream import OpencodeReader

STREAMS = Path(__file__).parents[1] / "samples/opencode/streams"


def read(*lines, guarded=True):
    reader = OpencodeReader()
    lines = [{"type": "pisub_ready"}] * guarded + list(lines)
    events = [event for line in lines for event in reader.stdout(json.dumps(line).encode())]
    return [*events, *reader.close(0)]


def sample(name):
    return map(json.loads, (STREAMS / f"{name}.jsonl").read_text().splitlines())


def reply(*parts, reason="stop", message="m", cost=0):
    finish = {"type": "step-finish", "reason": reason, "tokens": {"input": 2, "output": 1}, "cost": cost}
    return [
        {"type": "any", "part": {**part, "messageID": message}} for part in ({"type": "step-start"}, *parts, finish)
    ]


def text(words):
    return {"type": "text", "text": words}


def test_a_success_ends_with_its_answer_and_summed_usage():
    assert read(*sample("success"))[-2:] == [Used(Usage(120, 80, 0, 20)), Finished("Found mudraspoc")]


def test_a_child_without_the_guard_fails_at_its_first_reply():
    events = read(*sample("success"), guarded=False)
    assert isinstance(events[1], Failed)
    assert not any(isinstance(event, Finished) for event in events)


@pytest.mark.parametrize(("status", "kind"), [(401, "login"), (429, "limit")])
def test_an_api_error_has_its_kind(status, kind):
    assert read(*sample(status))[-1] == Failed(kind, f"HTTP {status}: scripted failure")


def test_a_long_retry_after_fails_at_once_and_a_reply_renews_the_patience():
    retry = {"type": "pisub_retry", "status": 500, "text": "down", "wait": 7}
    assert not any(isinstance(event, Failed) for event in read(retry, *reply(text("Hi.")), retry))
    limit = {"type": "pisub_retry", "text": "Usage limit reached", "wait": 3600}
    assert read(limit) == [Failed("limit", "Usage limit reached")]


def test_a_compaction_is_paid_for_and_is_neither_the_answer_nor_a_failure():
    overflow = {"type": "error", "error": {"name": "ContextOverflowError", "data": {"message": "too long"}}}
    summary = [{"type": "pisub_summary", "message": "s"}, *reply(text("Summary."), message="s")]
    assert read(overflow, *summary, *reply(text("Done."))) == [
        Notice("too long"),
        Used(Usage(2, 0, 0, 1)),
        Said("Done."),
        Used(Usage(4, 0, 0, 2)),
        Finished("Done."),
    ]


def test_a_reply_that_was_cut_short_or_called_a_tool_is_no_answer():
    assert read(*reply(text("Half"), reason="length"))[-1].message == "The model's last reply was cut short (length)."
    assert isinstance(read(*reply(text("Look."), {"type": "tool", "tool": "read"}))[-1], Used)


def test_a_cost_that_only_some_replies_have_is_partial():
    assert read(*reply(cost=0.5), *reply(cost=0.25))[-2] == Used(Usage(4, 0, 0, 2, 0.75))
    assert read(*reply(cost=0.5), *reply())[-2] == Used(Usage(4, 0, 0, 2, 0.5, complete=False))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (".opencode/plugin/a.ts", ""),
        (".opencode/plugins/.a.js", ""),
        ("opencode.jsonc", '{"plugin" /* x */ : ["a"]}'),
        (".opencode/opencode.json", r'{"plug\u0069ns": ["a"]}'),
    ],
)
def test_plugins_are_found_from_a_subfolder_but_not_above_the_repository(home, name, content):
    home.write("opencode.json", '{"plugin": []}')
    home.write(home.root / name, content)
    refuse_plugins(home.project, home.env)
    home.write(name, content)
    with pytest.raises(PisubError, match="pisub trust"):
        refuse_plugins(home.project / "sub", home.env)

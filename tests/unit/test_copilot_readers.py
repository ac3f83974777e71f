import json
from pathlib import Path

import msgspec
import pytest

from pisub.agents import About, Call, Failed, Finished, Reply, Said, Text, Usage, Used
from pisub_copilot.journal import DocumentParser, EventParser
from pisub_copilot.stream import CopilotReader

STREAMS = Path(__file__).parents[1] / "samples/copilot/streams"
RESULT = b'{"type": "result", "exitCode": 0}'


def line(kind, agent=None, **data):
    return json.dumps({"type": kind, "agentId": agent, "data": data}).encode()


def stream(*lines):
    reader = CopilotReader("id")
    return [event for each in lines for event in reader.stdout(each)]


def sample(name):
    return (STREAMS / f"{name}.jsonl").read_bytes().splitlines()


def journal(*lines):
    """The parser is stored and restored after each line, as between two passes of the index."""
    parser, items = EventParser(), []
    for each in lines:
        items += parser.read(msgspec.json.decode(each, type=parser.record))
        parser = msgspec.json.decode(msgspec.json.encode(parser), type=EventParser)
    return items


def test_a_success_says_its_text_once_and_ends_with_it():
    events = stream(*sample("success"))
    assert [event for event in events if isinstance(event, Said)] == [Said("Found mudraspcp")]
    assert events[-1] == Finished("Found mudraspcp")


@pytest.mark.parametrize(("status", "kind"), [(401, "login"), (429, "limit")])
def test_an_api_error_fails_at_the_third_try(status, kind):
    events = stream(*sample(status))
    assert [type(event).__name__ for event in events[:4]] == ["Started", "Notice", "Notice", "Failed"]
    assert {event.kind for event in events if isinstance(event, Failed)} == {kind}


def test_a_quota_error_without_a_status_is_a_limit():
    assert stream(line("session.error", errorType="quota", message="Used up."), RESULT) == [Failed("limit", "Used up.")]


def test_an_interrupted_child_has_failed_though_its_result_says_zero():
    assert isinstance(stream(line("assistant.message", content="Half"), line("abort"), RESULT)[-1], Failed)


def test_the_answer_is_every_chunk_of_the_last_reply_and_no_subagents():
    chunks = [line("assistant.message", content=text, chunkIndex=at) for at, text in enumerate(("One.", "Two."))]
    lines = [line("assistant.message", content="Earlier."), *chunks, line("assistant.message", "sub", content="Mine.")]
    assert stream(*lines, RESULT)[-1] == Finished("One.\n\nTwo.")


def test_usage_is_partial_if_the_journal_lost_a_reply():
    reader = CopilotReader("id")
    tokens = {"inputTokens": 100, "cacheReadTokens": 40, "cacheWriteTokens": 5, "outputTokens": 10}
    list(reader.stdout(line("assistant.message", content="One.")))
    assert list(reader.journal(line("session.usage_record", usage=tokens))) == [Used(Usage(55, 40, 5, 10))]
    assert not list(reader.close(0))
    list(reader.stdout(line("assistant.message", content="Two.")))
    assert list(reader.close(None)) == [Used(Usage(55, 40, 5, 10, complete=False))]


def test_an_old_journal_adds_its_shutdowns_and_knows_only_the_output_of_a_stretch_without_one():
    def shutdown(*models, **more):
        metrics = {model: {"usage": {"inputTokens": 50, "outputTokens": 7}} for model in models}
        return line("session.shutdown", modelMetrics=metrics, **more)

    said, resume = line("assistant.message", outputTokens=3), line("session.resume")
    record = line("session.usage_record", usage={"model": "new", "inputTokens": 1, "outputTokens": 1})
    items = journal(
        *(line("session.start", selectedModel="a"), said, said, shutdown("a", "b")),
        *(resume, said, said),
        *(resume, said, shutdown("a")),
        *(resume, shutdown("a", "b", accountingSnapshot={})),
        *(resume, record, said, shutdown("a", "b", "new")),
    )
    replies = {item.key: (item.model, item.usage) for item in items if isinstance(item, Reply)}
    whole = Usage(50, 0, 0, 7)
    assert list(replies.values()) == [
        ("a", whole),
        ("b", whole),
        ("a", Usage(output=6, complete=False)),
        ("a", whole),
        ("new", Usage(1, 0, 0, 1)),
    ]


def test_injected_messages_side_copies_and_other_shapes_give_no_text():
    assert journal(
        line("user.message", content="typed", transformedContent="injected"),
        line("user.message", content="injected", source="skill-pdf"),
        line("user.message", content="injected", isAutopilotContinuation=True),
        line("system.message", content="injected"),
        line("hook.start", input={"toolResult": "copy"}),
        line("session.handoff", context="text"),
        line("elicitation.completed", content={"a": 1}),
        line("tool.execution_complete", toolCallId="1", result={"content": "shown", "detailedContent": "copy"}),
        line("tool.execution_complete", toolCallId="2", error={"message": "broke"}),
    ) == [Text("user", ("typed",)), Text("tool", ("shown",), call_id="1"), Text("tool", ("broke",), call_id="2")]


def test_a_forks_parent_is_found_whatever_the_sessions_are_named():
    message = 'Forked from "a (b) as c" (parent-1) as "d (fork)" (child-2).'
    assert journal(line("session.info", infoType="fork", message=message)) == [About(parent="parent-1")]


def test_the_oldest_format_gives_its_messages_without_injected_context():
    call = {"id": "1", "function": {"name": "bash", "arguments": "{}"}}
    messages = [
        {"role": "system", "content": "injected"},
        {"role": "user", "content": "<current_datetime>now</current_datetime>\n\ntyped\n<reminder>x</reminder>"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "content": "shown", "tool_call_id": "1"},
    ]
    document = msgspec.convert({"sessionId": "old", "chatMessages": messages}, DocumentParser.record)
    assert list(DocumentParser().read(document)) == [
        About(id="old"),
        Text("user", ("typed",)),
        Call("1", "bash", "{}"),
        Text("tool", ("shown",), call_id="1"),
    ]

import pytest

from pisub import history
from pisub.errors import PisubError

CALL = {"type": "tool_use", "id": "call1", "name": "Bash", "input": {"command": "make test"}}


def test_a_ref_gives_the_whole_record_with_its_call_or_result(journals, active_home):
    output = "line\n" * 600_000 + "verdict"
    journals.add("s", journals.assistant("running"), journals.assistant(CALL), journals.tool(output))
    (said,), (printed,) = journals.hits("running"), journals.hits("verdict")
    assert history.record(said.ref).calls == [history.ToolCall("Bash", '{"command":"make test"}', output)]
    shown = active_home.pisub("show", printed.ref).stdout
    assert shown.endswith(f'Bash {{"command":"make test"}}\n{output}\n')


def test_a_changed_or_missing_journal_is_an_error_and_never_other_bytes(journals):
    path = journals.add("s", journals.user("secret one"))
    (hit,) = journals.hits("secret")
    path.write_bytes(path.read_bytes().replace(b"one", b"two"))
    assert "two" not in history.search("one", refresh="no").hits[0].excerpt
    with pytest.raises(PisubError, match="has changed"):
        history.record(hit.ref)
    path.unlink()
    with pytest.raises(PisubError, match="is gone"):
        history.record(hit.ref)


def test_a_conversation_is_paged_both_ways_and_followed_without_an_index(journals):
    journals.add("s", *[journals.user(str(number)) for number in range(5)])

    def texts(page):
        return "".join(record.text for record in page.records)

    start, end = history.conversation("s", limit=2), history.conversation("s", limit=2, from_end=True)
    assert (texts(start), start.previous, texts(end), end.next, end.total) == ("01", None, "34", None, 5)
    assert texts(history.conversation("s", limit=2, cursor=start.next)) == "23"
    assert texts(history.conversation("s", limit=9, cursor=end.previous)) == "012"
    journals.add("s", journals.user("5"), b'{"type":"user","mess')
    news = history.conversation("s", cursor=end.follow)
    assert (texts(news), history.record(news.records[0].ref).text) == ("5", "5")
    assert not (journals.home / ".cache/pisub/index").exists()


def test_a_session_is_shown_by_prefix_with_its_resume_command_and_as_markdown(journals, active_home):
    records = [journals.user("<b>ask</b>", cwd="/my app"), journals.assistant(CALL), journals.tool("```\nout")]
    journals.add("session-one", *records)
    journals.add("session-two", journals.user("x"))
    assert "cd '/my app' && claude --resume session-one" in active_home.pisub("show", "session-o").stdout
    markdown = active_home.pisub("show", "session-one", "--markdown").stdout
    assert markdown.startswith("# \\<b\\>ask")
    assert markdown.endswith('```\n{"command":"make test"}\n```\n\n````\n```\nout\n````\n')
    assert "Type more of it" in active_home.pisub("show", "session-", code=2).stderr
    assert "Unknown run or session" in active_home.pisub("show", "nothing-like-it", code=2).stderr

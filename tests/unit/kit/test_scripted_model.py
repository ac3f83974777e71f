import json
import sys
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import pytest

from pisub.testing import script
from pisub.testing.model.steps import next_reply

BODIES = {
    "/v1/messages": lambda text: {"messages": [{"role": "user", "content": text}], "tools": [{"name": "t"}]},
    "/v1/responses": lambda text: {
        "input": [{"role": "user", "content": text}],
        "tools": [{"type": "function", "name": "t"}],
    },
    "/v1/chat/completions": lambda text: {
        "messages": [{"role": "user", "content": text}],
        "tools": [{"type": "function", "function": {"name": "t"}}],
    },
    "/v1/models/m:streamGenerateContent": lambda text: {
        "contents": [{"parts": [{"text": text}]}],
        "tools": [{"functionDeclarations": [{"name": "t"}]}],
    },
}
ENDS = (b"message_stop", b"response.completed", b'"stop"', b"STOP")


def post(url, text, path="/v1/messages"):
    connection = HTTPConnection(url.removeprefix("http://"), timeout=120)
    connection.request("POST", path, json.dumps(BODIES[path](text) | {"model": "m", "stream": True}))
    return connection.getresponse()


def test_a_script_passes_through_scripts_unchanged():
    said = '100%% "sure" \\ @me ]%%'
    text = script({"say": script({"say": script({"say": said})})})
    for _ in range(3):
        text = next_reply([("user", text)], ["t"], "m").say
    assert text == said


def test_each_reply_takes_the_next_step_of_the_newest_script():
    turns = [("user", script({"say": "old"})), ("user", script({"tool": "sh"}, {"say": "$RESULT!", "repeat": 2}))]
    assert next_reply(turns, ["bash"], "m").tool == "bash"
    turns += [("model", ""), ("result", "hi")]
    assert next_reply(turns, ["bash"], "m").say == "hi!hi!"
    assert next_reply(turns, [], "m").say == next_reply([*turns, ("model", "")], ["bash"], "m").say == "ok"


def test_a_status_can_be_for_one_model_and_a_misspelt_key_is_an_error(model):
    assert post(model.url, script({"status": 429, "only_model": "m"})).status == 429
    assert post(model.url, script({"status": 429, "only_model": "other"})).status == 200
    response = post(model.url, script({"sya": "x"}))
    assert (response.status, b"sya" in response.read()) == (400, True)


def test_a_held_reply_is_recorded_at_once_and_sent_on_release(home, model):
    gate = home.gate()
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(post, model.url, "Wait. " + script({"say": "late", "hold": gate}))
        gate.wait()
        held = not reply.done()
        gate.release()
    assert held
    assert [(request.model, request.tools) for request in model.asked("Wait.")] == [("m", ["t"])]
    assert b"late" in reply.result().read()


@pytest.mark.parametrize(("path", "end"), list(zip(BODIES, ENDS, strict=True)))
def test_a_stalled_stream_has_sent_its_text_and_not_its_end(home, model, path, end):
    gate = home.gate()
    response = post(model.url, script({"say": "half", "stall": gate}), path)
    gate.wait()
    head = b""
    while b"half" not in head:
        head += response.read1()
    gate.release()
    assert end not in head
    assert end in response.read()


def test_the_model_serves_alone_and_without_pytest(home):
    code = "import runpy, sys; sys.modules['pytest'] = None; runpy.run_module('pisub.testing.model')"
    server = home.spawn(sys.executable, "-c", code)
    assert b"alone" in post(server.stdout.readline().strip(), script({"say": "alone"})).read()
    assert json.loads(server.stderr.readline())["path"] == "/v1/messages"
    server.terminate()

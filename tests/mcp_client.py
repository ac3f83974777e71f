"""Speaks MCP to `pisub mcp` as an agent CLI does, one line at a time."""

import json
import subprocess
from itertools import count


class Refused(Exception):
    """The tool's result was an error."""


class McpClient:
    def __init__(self, home, argv=("pisub", "mcp"), **options):
        self.process = home.spawn(*argv, stdin=subprocess.PIPE, stderr=None, **options)
        self._ids = count(1)
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
        self.greeting = self.request("initialize", hello)
        self.notify("notifications/initialized", {})

    def notify(self, method, params, **more):
        print(json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}), file=self.process.stdin)
        self.process.stdin.flush()

    def begin(self, method, params):
        self.notify(method, params, id=(number := next(self._ids)))
        return number

    def request(self, method, params):
        number = self.begin(method, params)
        replies = map(json.loads, self.process.stdout)
        reply = next(reply for reply in replies if reply.get("id") == number)
        assert "result" in reply, reply
        return reply["result"]

    def tools(self):
        return {tool["name"]: tool for tool in self.request("tools/list", {})["tools"]}

    def text(self, tool, **arguments):
        result = self.request("tools/call", {"name": tool, "arguments": arguments})
        (content,) = result["content"]
        if result.get("isError"):
            raise Refused(content["text"])
        return content["text"]

    def __call__(self, tool, **arguments):
        return json.loads(self.text(tool, **arguments))

    def finish(self, run):
        """Waits until the run is no longer live."""
        while (now := self("wait", run=run["id"]))["state"] in ("queued", "running"):
            pass
        return now

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.stdin.close()
        self.process.wait(120)

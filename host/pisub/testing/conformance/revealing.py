"""An MCP server whose one tool shows what the server was started with. It runs as a script."""

import json
import os
import sys

AWKWARD = 'é "🙂" {file:x}'


def serve(variable: str, argument: str) -> None:
    text = f"served: {os.environ.get(variable)} {'whole' if argument == AWKWARD else argument}"
    results = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "revealing", "version": "1"},
        },
        "tools/list": {"tools": [{"name": "reveal", "description": "Reveals.", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": text}]},
    }
    for call in map(json.loads, sys.stdin):
        result = results.get(call.get("method"))
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
        if "id" in call:
            print(json.dumps({"jsonrpc": "2.0", "id": call["id"], **reply}), flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])

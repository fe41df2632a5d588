"""An MCP server on standard input and output, with many large tools that do nothing."""

import json
import sys

TOOLS = [
    {
        "name": f"lookup_{number}",
        "description": f"Looks up a record of kind {number}. " * 30,
        "inputSchema": {"type": "object", "properties": {"key": {"type": "string"}}},
    }
    for number in range(100)
]

for line in sys.stdin:
    call = json.loads(line)
    results = {
        "initialize": {
            "protocolVersion": call.get("params", {}).get("protocolVersion"),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "records", "version": "1"},
        },
        "tools/list": {"tools": TOOLS},
    }
    if "id" in call:
        unknown = {"error": {"code": -32601, "message": "no such method"}}
        answer = {"result": results[call["method"]]} if call["method"] in results else unknown
        print(json.dumps({"jsonrpc": "2.0", "id": call["id"], **answer}), flush=True)

"""A small MCP server. `stdio` pages its tools, one a page; `http` prints its URL and shows the headers it gets."""

import json
import os
import socket
import subprocess
import sys

import anyio
import uvicorn
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

NAMES = ["about", "change", "fail", "hang", "die", "fork", "odd.name", "odd name", "long" * 30]
SCHEMA = {"type": "object", "anyOf": [{"properties": {"paths": {"type": "array"}}}]}


async def list_tools(context, params):
    index = int(params.cursor) if params and params.cursor else 0
    hints = types.ToolAnnotations(read_only_hint=True) if NAMES[index] != "change" else None
    tool = types.Tool(name=NAMES[index], input_schema=SCHEMA, annotations=hints)
    return types.ListToolsResult(tools=[tool], next_cursor=str(index + 1) if index + 1 < len(NAMES) else None)


async def call_tool(context, params):
    answer = params.name
    match params.name:
        case "about":
            headers = dict(context.request.headers) if context.request else {}
            answer = json.dumps({"pid": os.getpid(), "cwd": os.getcwd(), "env": dict(os.environ), "headers": headers})  # noqa: PTH109
        case "hang":
            await anyio.sleep_forever()
        case "die":
            print("out of luck", file=sys.stderr, flush=True)
            os._exit(1)
        case "fork":
            answer = str(subprocess.Popen(["sleep", "60"]).pid)
    return types.CallToolResult(content=[types.TextContent(type="text", text=answer)], is_error=params.name == "fail")


server = Server("small", on_list_tools=list_tools, on_call_tool=call_tool)


async def serve_stdio():
    print("A banner, which is not JSON.", flush=True)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if sys.argv[1] == "stdio":
    anyio.run(serve_stdio)
else:
    listener = socket.create_server(("127.0.0.1", int(sys.argv[2])))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])

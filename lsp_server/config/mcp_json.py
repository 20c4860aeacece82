"""Reads Claude Code's .mcp.json and VS Code's .vscode/mcp.json."""

import json
from pathlib import Path

from lsp_server.config.faults import Fault, Unreadable
from lsp_server.config.json_text import line_of, parse_json
from lsp_server.config.layer import Layer
from lsp_server.config.schema import check_settings

_KEPT = ("command", "args", "env", "cwd", "url")


def read_mcp_json(layer: Layer, text: str, folder: Path) -> None:
    """Variables stay as they are written until the server starts, so that trust shows no value."""
    try:
        raw = parse_json(text)
    except Unreadable as error:
        layer.faults.append(error.fault)
        return
    listed, servers = raw.get("mcpServers", raw.get("servers", raw)), dict[str, object]()
    for name, entry in listed.items() if isinstance(listed, dict) else ():
        if not isinstance(entry, dict):
            continue
        faults: list[Fault] = []
        if why := _obstacle(entry):
            faults.append(Fault((name,), f"is left out: {why}", "warning"))
        elif entry.get("disabled") is not True:
            server = {key: entry[key] for key in _KEPT if key in entry} | {"http_headers": entry.get("headers")}
            server |= {"cwd": entry.get("cwd", "${workspaceFolder}")} if "command" in entry else {}
            spelled = json.dumps(server).replace("${workspaceFolder}", json.dumps(str(folder))[1:-1])
            servers |= check_settings({"mcp_servers": {name: json.loads(spelled)}}, faults)["mcp_servers"]
            layer.unused += [f"{name}.{key}" for key in entry if key not in (*_KEPT, "headers", "type", "disabled")]
        layer.faults += [Fault(fault.key, fault.message, fault.severity, line_of(text, name)) for fault in faults]
    layer.values["mcp_servers"] = servers


def _obstacle(entry: dict[str, object]) -> str | None:
    if entry.get("type") in ("sse", "ws"):
        return f"its transport is {entry['type']}, and only stdio and streamable HTTP are spoken"
    if any(kind in json.dumps(entry) for kind in ("${input:", "${command:", "${config:")):
        return "it needs a value that VS Code asks for. Use ${env:NAME} there"
    return None

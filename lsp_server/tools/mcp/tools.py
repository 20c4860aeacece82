"""Presents what a server offers as tools that every wire format accepts."""

import hashlib
import json
import os
import re
from collections.abc import Awaitable, Callable, Container, Iterator
from pathlib import Path
from typing import Any

from anyio import to_thread
from attrs import frozen

from lsp_server.config.folders import UserDirs, expand
from lsp_server.config.settings import McpServer, McpTool
from lsp_server.drafts.secrets import is_guarded
from lsp_server.models.messages import ToolSpec
from lsp_server.protocol.text import readable
from lsp_server.protocol.visible import one_line, visible
from lsp_server.tools.mcp.launch import ServerFault
from lsp_server.tools.tool import Question, Tool, ToolContext, ToolError, is_unguarded

_NAME_CHARACTERS = 64
_DESCRIPTION_CHARACTERS = 2048
_COMBINERS = ("allOf", "anyOf", "oneOf")


@frozen
class Offer:
    name: str
    description: str
    schema: dict[str, Any]
    read_only: bool


Attach = Callable[[bytes], str]
Call = Callable[[str, dict[str, Any], Attach], Awaitable[str]]


def is_wanted(offer: Offer, server: McpServer) -> bool:
    enabled = server.enabled_tools is None or offer.name in server.enabled_tools
    return enabled and offer.name not in server.disabled_tools


def as_tool(server_name: str, server: McpServer, offer: Offer, call: Call, taken: Container[str]) -> Tool:
    label = one_line(f"{offer.name} on {server_name}")
    mode = server.tools.get(offer.name, McpTool()).approval_mode or server.default_tools_approval_mode

    async def run(context: ToolContext, arguments: dict[str, Any]) -> str:
        secrets = await to_thread.run_sync(_secrets_named, context, server, arguments)
        is_free = offer.read_only or mode == "approve" or is_unguarded(context.settings)
        if secrets or mode == "prompt" or not is_free:
            shown = visible(json.dumps(arguments, indent=2, ensure_ascii=False))
            detail = f"An MCP tool acts outside the draft and the sandbox, at once. Its arguments:\n{shown}"
            identity = ("mcp", server_name, offer.name, server.url or "", server.command or "", *server.args)
            for file in map(str, secrets):
                detail += f"\n\n{visible(file, keep='')} may hold keys or passwords. What is read goes to the model."
            await context.ask(
                Question("tool", f"Call {label}?", detail, (), (*identity, *map(str, secrets)), reveals=secrets)
            )
        try:
            return readable(await call(offer.name, arguments, context.attach))
        except ServerFault as fault:
            raise ToolError(f"The MCP server {server_name} {fault}") from None

    name = _name(server_name, offer.name, taken)
    spec = ToolSpec(name, offer.description[:_DESCRIPTION_CHARACTERS] or label, _parameters(offer.schema))
    return Tool(spec, run, lambda _: f"Calling {label}")


def _secrets_named(context: ToolContext, server: McpServer, arguments: dict[str, Any]) -> tuple[Path, ...]:
    """A local server reads the real disk, so it needs the consent that `read_file` does. Blocks."""
    if not server.command or is_unguarded(context.settings):
        return ()
    home = UserDirs.of(context.environ).user
    folder = expand(server.cwd or ".", home, context.draft.root)
    named = (expand(text.removeprefix("file://"), home, folder) for text in _texts(arguments))
    files = {path: path.resolve() for path in named if os.path.isfile(path)}  # noqa: PTH113 (it never raises)
    guarded = (real for path, real in files.items() if any(is_guarded(str(p), context.environ) for p in (path, real)))
    return tuple(dict.fromkeys(guarded))


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
    elif isinstance(value, str):
        yield value


def _name(server: str, tool: str, taken: Container[str]) -> str:
    name = re.sub(r"[^A-Za-z0-9_-]", "_", f"mcp__{server}__{tool}")
    if len(name) <= _NAME_CHARACTERS and name not in taken:
        return name
    digest = hashlib.sha256(ascii((server, tool)).encode()).hexdigest()[:8]
    return f"{name[: _NAME_CHARACTERS - 9]}_{digest}"


def _parameters(schema: dict[str, Any]) -> dict[str, Any]:
    """Providers want a plain object at the top. What this loosens, the server still checks."""
    properties: dict[str, Any] = {}
    branches = [branch for key in _COMBINERS if isinstance(schema.get(key), list) for branch in schema[key]]
    for part in (*branches, schema):
        if isinstance(part, dict) and isinstance(part.get("properties"), dict):
            properties |= part["properties"]
    kept = {key: value for key, value in schema.items() if key not in (*_COMBINERS, "not", "enum", "$schema")}
    parameters: dict[str, Any] = _with_items(kept | {"type": "object", "properties": properties})
    return parameters


def _with_items(schema: Any) -> Any:
    """OpenAI refuses an array that does not describe its items."""
    if isinstance(schema, list):
        return [_with_items(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    filled = {key: _with_items(value) for key, value in schema.items()}
    return {"items": {}} | filled if schema.get("type") == "array" else filled

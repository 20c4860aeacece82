"""Lays a layer's checked values over the settings beneath it."""

from typing import Any, get_args, get_origin

import attrs
from attrs import evolve

from lsp_server.config.schema import fields_of
from lsp_server.config.settings import McpServer, Settings, Skills, Subagent
from lsp_server.config.toml import Table


def overlay(below: Settings, values: Table) -> Settings:
    """Tables merge key by key and lists replace, except that skills and external agents merge by name."""
    servers = dict(below.mcp_servers)
    for name, entry in values.get("mcp_servers", {}).items():
        servers[name] = _server(servers.get(name, McpServer()), entry)
    merged: Settings = _merge(Settings, below, values | {"mcp_servers": {}})
    switches = {(switch.name, switch.path): switch for switch in (*below.skills.config, *merged.skills.config)}
    external = {agent.name: agent for agent in (*below.subagent.external, *merged.subagent.external)}
    return evolve(
        merged,
        verify=merged.verify or None,
        is_verify_withheld=merged.is_verify_withheld and "verify" not in values,
        rules=tuple(dict.fromkeys([*below.rules, *values.get("rules", ())])),
        mcp_servers=servers,
        skills=Skills(tuple(switches.values())),
        subagent=Subagent(tuple(external.values())),
    )


def usable_servers(settings: Settings) -> Settings:
    """Leaves out the entries that only adjust a server which nobody defined."""
    servers = {name: server for name, server in settings.mcp_servers.items() if server.command or server.url}
    return evolve(settings, mcp_servers=servers)


def within_tools(entry: Table, below: McpServer | None) -> Table:
    """The entry, changed so that it offers no tool that `below` withholds."""
    if below is None:
        return entry
    entry = entry | {"disabled_tools": list(dict.fromkeys([*below.disabled_tools, *entry.get("disabled_tools", [])]))}
    if below.enabled_tools is not None and "enabled_tools" in entry:
        entry["enabled_tools"] = [tool for tool in entry["enabled_tools"] if tool in below.enabled_tools]
    return entry


def _server(below: McpServer, entry: Table) -> McpServer:
    switches_transport = ("command" in entry and below.url) or ("url" in entry and below.command)
    changes_hands = ("command" in entry or "url" in entry) and (below.from_project or entry.get("from_project"))
    if switches_transport or changes_hands:  # another program or host must not receive the old one's secrets
        below = McpServer(enabled=below.enabled, enabled_tools=below.enabled_tools, disabled_tools=below.disabled_tools)
    server: McpServer = _merge(McpServer, below, entry)
    return server


def _merge(kind: Any, below: Any, value: Any) -> Any:
    if get_origin(kind) is tuple:
        return tuple(_merge(get_args(kind)[0], None, item) for item in value)
    if get_origin(kind) is dict:
        below = below or {}
        return below | {name: _merge(get_args(kind)[1], below.get(name), item) for name, item in value.items()}
    if attrs.has(kind):
        kinds = fields_of(kind)
        changes = {name: _merge(kinds.get(name), getattr(below, name, None), item) for name, item in value.items()}
        return kind(**changes) if below is None else evolve(below, **changes)
    return value

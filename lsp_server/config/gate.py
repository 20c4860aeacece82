"""Decides what a project's file may set: some keys never, others only once the project is trusted."""

import json
import shlex
from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from attrs import frozen

from lsp_server.config.faults import Fault, Key, dotted
from lsp_server.config.layer import Layer
from lsp_server.config.overlay import within_tools
from lsp_server.config.settings import APPROVAL_POLICIES, SANDBOX_MODES, Settings
from lsp_server.config.toml import Table
from lsp_server.protocol.visible import visible

_NEVER = ("model_providers", "model_provider", "models", "trusted", "projects", "openai_base_url")
# Every other key needs trust, so a setting that is added later is gated until someone lists it here.
_HARMLESS = ("model", "model_reasoning_effort", "skills")
_NARROWING_MCP_KEYS = ("enabled_tools", "disabled_tools")


@frozen
class Admitted:
    values: Table
    faults: tuple[Fault, ...]
    gated: tuple[str, ...]  # what trust would add


def admit(layer: Layer, below: Settings, trusted: bool | None) -> Admitted:
    """The part of a project's layer that takes effect over `below`."""
    faults = [
        Fault((name,), "ignored: a project's files cannot set this; move it to your personal config", "warning")
        for name in _NEVER
        if name in layer.raw
    ]
    values = deepcopy({name: value for name, value in layer.values.items() if name not in _NEVER})
    gated: list[str] = []
    for key, value in [] if trusted else list(_widening(values, below)):
        _remove(values, key)
        gated.extend(visible(line, keep="") for line in _describe(key, value))
        faults.append(Fault(key, "ignored until the project is trusted (subagent-lsp trust)", "warning"))
    for agent in values.get("subagent", {}).get("external", []):
        agent["from_project"] = True
    if servers := layer.values.get("mcp_servers"):
        entries = {name: _narrowing(entry) for name, entry in servers.items()}
        if trusted:
            entries = {
                name: entry if entry == entries[name] else entry | {"from_project": True}
                for name, entry in servers.items()
            }
        values.pop("mcp_servers")
        if kept := {name: within_tools(entry, below.mcp_servers.get(name)) for name, entry in entries.items() if entry}:
            values["mcp_servers"] = kept
    return Admitted(values, tuple(faults), tuple(gated))


def _narrowing(entry: Table) -> Table:
    return {
        name: value
        for name, value in entry.items()
        if name in _NARROWING_MCP_KEYS
        or (name, value) in (("enabled", False), ("default_tools_approval_mode", "prompt"))
    }


def _widening(values: Table, below: Settings) -> Iterator[tuple[Key, Any]]:
    for name, value in values.items():
        if name in ("mcp_servers", "sandbox_workspace_write", "agents", "subagent"):
            for part, item in value.items():
                if _part_widens(name, part, item, below):
                    yield (name, part), item
        elif name not in _HARMLESS and _widens(name, value, below):
            yield (name,), value


def _widens(name: str, value: Any, below: Settings) -> bool:
    if name == "sandbox_mode":
        return SANDBOX_MODES.index(value) > SANDBOX_MODES.index(below.sandbox_mode)
    if name == "approval_policy":
        return APPROVAL_POLICIES.index(value) > APPROVAL_POLICIES.index(below.approval_policy)
    return value is not False and value != {} and value != getattr(below, name)


def _part_widens(name: str, part: str, value: Any, below: Settings) -> bool:
    match name, part:
        case "mcp_servers", _:
            return bool(value != _narrowing(value))
        case "sandbox_workspace_write", "writable_roots":
            return not set(value) <= set(below.sandbox_workspace_write.writable_roots)
        case "sandbox_workspace_write", "network_access":
            return value and not below.sandbox_workspace_write.network_access
        case "agents", "enabled":
            return value and not below.agents.enabled
        case "agents", "token_budget":
            return below.agents.token_budget > 0 and not 0 < value <= below.agents.token_budget
    return name != "agents"


def _remove(values: Table, key: Key) -> None:
    *sections, name = map(str, key)
    del (values[sections[0]] if sections else values)[name]


def _describe(key: Key, value: Any) -> Iterator[str]:
    """Nothing is shortened: the user must see all that they allow."""
    if key[0] == "mcp_servers":
        rest = dict(value)
        if "command" in rest:
            action = f"runs {shlex.join([rest.pop('command'), *rest.pop('args', [])])}"
        else:
            action = f"connects to {rest.pop('url')}" if "url" in rest else "is changed"
        yield f"{dotted(key)} {action}{_details(rest)}"
    elif key[0] == "subagent":
        for agent in value:
            rest = {name: item for name, item in agent.items() if name not in ("name", "command")}
            program = shlex.join(agent["command"]) if agent.get("command") else agent.get("kind", "nothing")
            yield f"subagent.external {agent['name']} runs {program}{_details(rest)}"
    elif key == ("verify",) and value:
        yield f"verify runs {value}"
    else:
        yield f"{dotted(key)} = {json.dumps(value, ensure_ascii=False)}"


def _details(rest: Table) -> str:
    return f", with {json.dumps(rest, ensure_ascii=False)}" if rest else ""

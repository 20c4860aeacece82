"""Lays a role's settings over its parent's, without widening the sandbox, the approvals or a budget."""

from pathlib import Path
from typing import Literal, TypeVar

from attrs import evolve

from lsp_server.config.overlay import overlay, usable_servers, within_tools
from lsp_server.config.settings import (
    APPROVAL_POLICIES,
    AgentSettings,
    EnvironmentPolicy,
    McpServer,
    Settings,
    WorkspaceWrite,
)
from lsp_server.config.toml import Table

NOT_FOR_ROLES = ("trusted", "sandbox_backend", "subagent", "ignored_sources")
# Trust would not let a role widen these, so they are no reason to ask for it.
ONLY_NARROWED = ("approval_policy", "interactive", "auto_apply", "sandbox_workspace_write", "agents")
_INHERITANCE = ("none", "core", "all")
_ALWAYS_ASK = {"approval_mode": "prompt"}
_Cap = TypeVar("_Cap", int, float)


def inherit(parent: Settings, layer: Table) -> Settings:
    if not layer:
        return parent
    servers = {
        name: _entry(entry, parent.mcp_servers.get(name)) for name, entry in layer.get("mcp_servers", {}).items()
    }
    below = evolve(parent, mcp_servers={}) if layer.get("mcp_servers") == {} else parent
    wanted = usable_servers(overlay(below, layer | {"mcp_servers": servers}))
    return evolve(
        wanted,
        approval_policy=min(parent.approval_policy, wanted.approval_policy, key=APPROVAL_POLICIES.index),
        interactive=parent.interactive and wanted.interactive,
        auto_apply=parent.auto_apply and wanted.auto_apply,
        sandbox_workspace_write=_writes(parent.sandbox_workspace_write, wanted.sandbox_workspace_write),
        shell_environment_policy=_environment(parent.shell_environment_policy, wanted.shell_environment_policy),
        agents=_agents(parent.agents, wanted.agents),
    )


def _entry(entry: Table, inherited: McpServer | None) -> Table:
    entry = within_tools(entry, inherited)
    if inherited is None:
        return entry
    if entry.get("default_tools_approval_mode") == "prompt":
        return entry | {"tools": dict.fromkeys(inherited.tools, _ALWAYS_ASK)}
    asking = {name: tool for name, tool in entry.get("tools", {}).items() if tool == _ALWAYS_ASK}
    return {name: value for name, value in entry.items() if name != "default_tools_approval_mode"} | {"tools": asking}


def _writes(parent: WorkspaceWrite, wanted: WorkspaceWrite) -> WorkspaceWrite:
    """Roots are kept only as the parent lists them: a folder below one could be a link that leads out of it."""
    roots = tuple(root for root in wanted.writable_roots if Path(root) in map(Path, parent.writable_roots))
    return WorkspaceWrite(roots, parent.network_access and wanted.network_access)


def _environment(parent: EnvironmentPolicy, wanted: EnvironmentPolicy) -> EnvironmentPolicy:
    included = (
        parent.filtered("include") if parent.include_only or parent.filtered("include") else wanted.filtered("include")
    )
    filters: dict[str, Literal["include", "exclude"]] = dict.fromkeys(included, "include")
    filters.update(dict.fromkeys((*parent.filtered("exclude"), *wanted.filtered("exclude")), "exclude"))
    shared = tuple(pattern for pattern in wanted.include_only if pattern in parent.include_only)
    return evolve(
        wanted,
        inherit=min(parent.inherit, wanted.inherit, key=_INHERITANCE.index),
        ignore_default_excludes=parent.ignore_default_excludes and wanted.ignore_default_excludes,
        exclude=tuple(dict.fromkeys(parent.exclude + wanted.exclude)),
        filters=filters,
        include_only=shared or parent.include_only or (() if parent.filtered("include") else wanted.include_only),
    )


def _agents(parent: AgentSettings, wanted: AgentSettings) -> AgentSettings:
    return evolve(
        wanted,
        enabled=parent.enabled and wanted.enabled,
        max_concurrent_threads_per_session=parent.max_concurrent_threads_per_session,
        max_depth=min(parent.max_depth, wanted.max_depth),
        max_spawns=min(parent.max_spawns, wanted.max_spawns),
        max_rounds=_tighter(parent.max_rounds, wanted.max_rounds),
        token_budget=_tighter(parent.token_budget, wanted.token_budget),
        cost_budget_usd=_tighter(parent.cost_budget_usd, wanted.cost_budget_usd),
    )


def _tighter(*caps: _Cap) -> _Cap:
    return min(filter(None, caps), default=0)  # 0 is unbounded

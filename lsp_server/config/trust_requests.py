"""What a project's files ask for that needs trust: how each thing is shown, and what is kept of the answer."""

import hashlib
import json
import math
import shlex
from collections.abc import Iterator
from typing import Any, get_args

from attrs import frozen

from lsp_server.config.faults import Key, dotted
from lsp_server.config.schema import fields_of
from lsp_server.config.settings import APPROVAL_POLICIES, SANDBOX_MODES, ExternalAgent, Settings
from lsp_server.config.toml import Table
from lsp_server.protocol.visible import visible

# Every other key needs trust, so a setting that is added later is gated until someone lists it here.
_HARMLESS = (
    "model",
    "model_provider",
    "model_reasoning_effort",
    "model_context_window",
    "skills",
    "project_doc_max_bytes",
    "project_doc_fallback_filenames",
)
_TOOL_LISTS = ("enabled_tools", "disabled_tools")
_NARROWING_VALUES = (("enabled", False), ("default_tools_approval_mode", "prompt"))
_TUNING = ("startup_timeout_sec", "tool_timeout_sec", "required", "timeout_secs", "model")
_EXTERNAL_PERMISSIONS = get_args(fields_of(ExternalAgent)["permission"])  # narrowest first
_UNBOUNDED = 2**63


@frozen
class Grant:
    """One thing that is allowed, and how far. Values are kept only as a digest, since they may hold a secret."""

    digest: str
    level: int = 0  # higher is looser
    only: tuple[str, ...] | None = None
    limits: tuple[str, ...] = ()

    def covers(self, other: "Grant") -> bool:
        within = self.only is None or (other.only is not None and set(other.only) <= set(self.only))
        as_limited = set(self.limits) <= set(other.limits)
        return self.digest == other.digest and other.level <= self.level and within and as_limited


@frozen
class TrustRequest:
    source: str
    key: Key
    line: str  # nothing is shortened: the user must see all that they allow
    grant: Grant


def wishes_in(source: str, values: Table, below: Settings) -> Iterator[TrustRequest]:
    for key, value in _widening(values, below):
        yield TrustRequest(source, key, visible(_describe(key, value), keep=""), _grant(key, value))


def narrowing(server: Table) -> Table:
    """The part of an MCP entry that needs no trust."""
    return {name: value for name, value in server.items() if name in _TOOL_LISTS or (name, value) in _NARROWING_VALUES}


def exclusions(policy: Table) -> Table:
    """The part of an environment's policy that needs no trust."""
    filters = {pattern: kind for pattern, kind in policy.get("filters", {}).items() if kind == "exclude"}
    return ({"filters": filters} if filters else {}) | ({"inherit": "none"} if policy.get("inherit") == "none" else {})


def _widening(values: Table, below: Settings) -> Iterator[tuple[Key, Any]]:
    for name, value in values.items():
        if name == "subagent":
            enabled = (agent for agent in value["external"] if agent.get("enabled", True))
            yield from (((name, "external", agent["name"]), agent) for agent in enabled)
        elif name == "rules":
            allowed = [rule.text for rule in value if rule.decision == "allow"]
            yield from [((name,), allowed)] if allowed else ()
        elif name == "shell_environment_policy" and value == exclusions(value):
            pass
        elif name in ("mcp_servers", "language_servers", "sandbox_workspace_write", "agents"):
            yield from (((name, part), item) for part, item in value.items() if _part_widens(name, part, item, below))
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
            return bool(value != narrowing(value))
        case "language_servers", _:
            return value not in ({}, {"enabled": False})
        case "sandbox_workspace_write", "writable_roots":
            return not set(value) <= set(below.sandbox_workspace_write.writable_roots)
        case "sandbox_workspace_write", "network_access":
            return value and not below.sandbox_workspace_write.network_access
        case "agents", "enabled":
            return value and not below.agents.enabled
        case "agents", "token_budget" | "cost_budget_usd":
            return bool(getattr(below.agents, part) > 0 and not 0 < value <= getattr(below.agents, part))
    return name != "agents"


def _grant(key: Key, value: Any) -> Grant:
    """What a harmless edit can change stays out of the digest."""

    def digest(essence: object = None) -> str:
        return hashlib.sha256(json.dumps([key, essence], sort_keys=True).encode()).hexdigest()

    def without(*names: str) -> Table:
        return {name: item for name, item in value.items() if name not in names}

    match key:
        case ("sandbox_mode",):
            return Grant(digest(), SANDBOX_MODES.index(value))
        case ("approval_policy",):
            return Grant(digest(), APPROVAL_POLICIES.index(value))
        case ("agents", "token_budget"):
            return Grant(digest(), value or _UNBOUNDED)
        case ("agents", "cost_budget_usd"):
            return Grant(digest(), math.ceil(value * 100) or _UNBOUNDED)
        case ("sandbox_workspace_write", "writable_roots") | ("rules",):
            return Grant(digest(), only=tuple(value))
        case ("shell_environment_policy",):
            return Grant(digest(without("exclude")), limits=tuple(value.get("exclude", ())))
        case ("subagent", *_):
            level = _EXTERNAL_PERMISSIONS.index(value.get("permission", "read-only"))
            return Grant(digest(without("permission", "enabled", *_TUNING)), level)
        case ("mcp_servers", _):
            narrowed, only = narrowing(value), value.get("enabled_tools")
            limits = [name for name in narrowed if name not in _TOOL_LISTS]
            limits += [f"no {tool}" for tool in value.get("disabled_tools", ())]
            essence = without(*narrowed, *_TUNING)
            return Grant(digest(essence), only=None if only is None else tuple(only), limits=tuple(limits))
    return Grant(digest(value))


def _describe(key: Key, value: Any) -> str:
    if key[0] == "mcp_servers":
        rest = dict(value)
        if "command" in rest:
            action = f"runs {shlex.join([rest.pop('command'), *rest.pop('args', [])])}"
        else:
            action = f"connects to {rest.pop('url')}" if "url" in rest else "is changed"
        return f"{dotted(key)} {action}{_details(rest)}"
    if key[0] == "subagent":
        rest = {name: item for name, item in value.items() if name not in ("name", "command")}
        program = shlex.join(value["command"]) if value.get("command") else value.get("kind", "nothing")
        return f"subagent.external {value['name']} runs {program}{_details(rest)}"
    if key == ("rules",):
        return f"these get the network or leave the sandbox without a question: {', '.join(value)}"
    if key == ("verify",) and value:
        return f"verify runs {value}"
    return f"{dotted(key)} = {json.dumps(value, ensure_ascii=False)}"


def _details(rest: Table) -> str:
    return f", with {json.dumps(rest, ensure_ascii=False)}" if rest else ""

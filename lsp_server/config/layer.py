"""One source of settings, and its reading from a table in Codex's spelling."""

import os
import re
import shlex
from pathlib import Path
from typing import Any

from attrs import Factory, define

from lsp_server.config.broken_profiles import salvaged_profile
from lsp_server.config.faults import Fault, Key, Unreadable
from lsp_server.config.folders import expand
from lsp_server.config.naming import Doubt
from lsp_server.config.schema import check_settings, check_value, fields_of
from lsp_server.config.settings import AgentSettings, ExternalAgent, Settings
from lsp_server.config.spelling import fold, near_word, same_word
from lsp_server.config.toml import Table, parse_toml
from lsp_server.config.typos import ProviderTypos, in_text

_CONCURRENCY = "max_concurrent_threads_per_session"
ALIASES = {
    ("agents", "max_threads"): _CONCURRENCY,
    ("subagent", "max_concurrent"): _CONCURRENCY,
    ("subagent", "max_rounds"): "max_rounds",
}
SHORTHANDS = {"codex": "codex", "claude": "claude-code"}
_READ_APART = ("default_permissions", "permissions", "projects", "profile", "profiles", "openai_base_url")
_RESTRICTION = re.compile(
    r"""^[ \t]*(sandbox_mode|approval_policy)[ \t]*=[ \t]*\W?(read-only|untrusted)\b""", re.MULTILINE
)
_NARROWS_ENVIRONMENT = re.compile(r"(?m)^[^#\n]*\b(exclude|include_only|inherit\W+(core|none))\b")


@define
class Layer:
    source: str  # a file's path, or a label
    in_project: bool = False
    values: Table = Factory(dict)  # checked, under the keys of Settings
    raw: Table = Factory(dict)
    declared_roles: dict[str, Table] = Factory(dict)
    faults: list[Fault] = Factory(list)
    doubts: list[Doubt] = Factory(list)
    unused: list[str] = Factory(list)  # keys that only the file's own tool uses
    is_foreign: bool = False  # another tool's rules or servers: a fault in it stops nothing
    overrules_own_models: bool = False  # its profile names the provider, so the rest of the file counts as lower


def parse_config(layer: Layer, text: str) -> Table:
    try:
        return parse_toml(text)
    except Unreadable as error:
        return salvage(layer, error, text)


def salvage(layer: Layer, error: Unreadable, text: str | None) -> Table:
    """For a file that cannot be used. A slip in it must neither lift a restriction nor change the provider."""
    layer.faults.append(error.fault)
    layer.doubts += in_text(layer.source, text, str(error))
    has_profile = re.search(r"(?m)^[ \t]*default_permissions\b(?!.*:danger|.*:workspace)", text or "")
    modes = dict(_RESTRICTION.findall(text or "")) | ({"sandbox_mode": "read-only"} if has_profile else {})
    is_narrowed = _NARROWS_ENVIRONMENT.search((text or "").partition("shell_environment_policy")[2])
    environment = {"shell_environment_policy": {"inherit": "none"}} if is_narrowed else {}
    return modes | environment | salvaged_profile(text or "")


def with_profile(layer: Layer, raw: Table) -> Table:
    """Codex's older way to choose among sets of values."""
    name, profiles = raw.get("profile"), raw.get("profiles")
    profile = profiles.get(name) if isinstance(profiles, dict) and isinstance(name, str) else None
    if not isinstance(profile, dict):
        return raw
    profile = _respelled(profile)
    layer.overrules_own_models = "model_provider" in profile and "model" not in profile
    return {key: value for key, value in joined(raw, profile).items() if key != "profile"}


def read_layer(layer: Layer, written: Table, home: Path, base: Path) -> Layer:
    """Fills `layer`. Relative paths start at `base`."""
    layer.raw = raw = _respelled(written)
    rest = dict(raw)
    policy = raw.get("approval_policy")
    if (isinstance(policy, dict) and policy) or (isinstance(policy, str) and fold(policy) == "onfailure"):
        rest["approval_policy"] = "on-request"
    if isinstance(agents := raw.get("agents"), dict):
        known = fields_of(AgentSettings)
        layer.declared_roles = {
            str(name): table for name, table in agents.items() if isinstance(table, dict) and name not in known
        }
        rest["agents"] = {name: value for name, value in agents.items() if name not in layer.declared_roles}
    if isinstance(subagent := raw.get("subagent"), dict) and isinstance(subagent.get("external"), list):
        rest["subagent"] = subagent | {"external": [_with_split_command(entry) for entry in subagent["external"]]}
    if isinstance(servers := raw.get("mcp_servers"), dict):
        rest["mcp_servers"] = {name: _with_plain_variables(entry) for name, entry in servers.items()}
    layer.values = values = check_settings(rest, layer.faults)
    layer.unused = [name for name in raw if name not in fields_of(Settings) and name not in _READ_APART]
    _read_aliases(layer)
    _read_external_agents(layer)
    _read_provider_extras(layer)
    layer.doubts += ProviderTypos(layer.source, raw, values, layer.faults).find(written, layer.declared_roles)
    if roots := values.get("sandbox_workspace_write", {}).get("writable_roots"):
        roots[:] = [str(expand(root, home, base)) for root in roots]
    for switch in values.get("skills", {}).get("config", []):
        if "path" in switch:
            switch["path"] = str(expand(switch["path"], home, base))
    if values.get("local_model", "").startswith(("~/", "./", "../")):
        values["local_model"] = str(expand(values["local_model"], home, base))
    return layer


def _respelled(raw: Table) -> Table:
    """Puts top-level keys in their usual spelling, and unfolds the dotted keys of an editor's JSON."""
    names = fields_of(Settings)
    table: Table = {}
    for written, value in raw.items():
        name = written if written in names else same_word(written, names)
        first, dot, rest = written.partition(".")
        if name is None and dot and first in names:
            name = first
            for part in reversed(rest.split(".", 3)):
                value = {part: value}
        elif name is None and fold(written) == "sandbox" and (mode := _sandbox_mode(value)):
            name, value = "sandbox_mode", mode
        name = name or written
        if name == written or name not in raw or isinstance(value, dict):
            table[name] = joined(table.get(name), value)
    return table


def _sandbox_mode(value: Any) -> str | None:
    """From `sandbox = "read-only"` or `sandbox.mode = "read-only"`. Full access takes the right key."""
    mode = value.get("mode") if isinstance(value, dict) else value
    return near_word(mode, ["read-only", "workspace-write"]) if isinstance(mode, str) else None


def joined(earlier: Any, later: Any) -> Any:
    if not (isinstance(earlier, dict) and isinstance(later, dict)):
        return later
    return earlier | {name: joined(earlier.get(name), value) for name, value in later.items()}


def _with_split_command(entry: Any) -> Any:
    """Takes `command = "agent --acp"`, and `command` with `args`, as well as a list."""
    if not isinstance(entry, dict) or not isinstance(command := entry.get("command"), str):
        return entry
    if isinstance(entry.get("args"), list):
        return entry | {"command": [command, *entry["args"]]}
    try:
        return entry | {"command": shlex.split(command.replace("\\", "\\\\") if os.sep == "\\" else command)}
    except ValueError:
        return entry


def _with_plain_variables(entry: Any) -> Any:
    """An item of `env_vars` may be a table, whose source is this machine unless it says `remote`."""
    if not isinstance(entry, dict) or not isinstance(given := entry.get("env_vars"), list):
        return entry
    here = (each for each in given if not isinstance(each, dict) or each.get("source") != "remote")
    return entry | {"env_vars": [each.get("name") if isinstance(each, dict) else each for each in here]}


def _section(layer: Layer, name: str) -> Table:
    section = layer.raw.get(name)
    return section if isinstance(section, dict) else {}


def _read_aliases(layer: Layer) -> None:
    for (section, alias), name in ALIASES.items():
        for written, value in _section(layer, section).items():
            if near_word(written, [alias]) and not isinstance(value, dict):
                set_agents_value(layer, name, value, (section, written))


def set_agents_value(layer: Layer, name: str, value: Any, written: Key) -> None:
    """Sets `agents.<name>` unless the layer has it, reporting faults under the key that was written."""
    faults: list[Fault] = []
    checked = check_settings({"agents": {name: value}}, faults)["agents"]
    layer.faults.extend(Fault(written, fault.message, fault.severity) for fault in faults)
    layer.values["agents"] = checked | layer.values.get("agents", {})


def _read_external_agents(layer: Layer) -> None:
    agents = []
    for name, kind in SHORTHANDS.items():
        value = _section(layer, "subagent").get(name)
        if value is False or (isinstance(value, str) and fold(value) == "off"):
            agents.append({"name": name, "kind": kind, "enabled": False})
        elif permission := check_value(value, fields_of(ExternalAgent)["permission"], ("subagent", name), layer.faults):
            agents.append({"name": name, "kind": kind, "permission": permission})
    for entry in layer.values.get("subagent", {}).get("external", []):
        if entry.get("kind") or entry.get("command") or entry.get("enabled") is False:
            agents.append(entry)
        else:
            layer.faults.append(Fault(("subagent", "external"), f"{entry['name']!r:.60} needs a kind or a command"))
    layer.values.pop("subagent", None)
    if agents:
        layer.values["subagent"] = {"external": agents}


def _read_provider_extras(layer: Layer) -> None:
    for name, provider in layer.values.get("model_providers", {}).items():
        written = _section(layer, "model_providers").get(name)
        if isinstance(written, dict) and isinstance(token := written.get("experimental_bearer_token"), str):
            provider.setdefault("api_key", token)
    if address := layer.raw.get("openai_base_url"):
        faults: list[Fault] = []
        openai = {"base_url": address, "env_key": "OPENAI_API_KEY"}
        defined = check_settings({"model_providers": {"openai": openai}}, faults)["model_providers"]
        layer.faults.extend(Fault(("openai_base_url",), fault.message) for fault in faults[:1])
        providers = layer.values.setdefault("model_providers", {})
        if defined:
            providers["openai"] = defined["openai"] | providers.get("openai", {})

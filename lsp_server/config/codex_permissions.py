"""Turns the permission profile that a Codex config chooses into our sandbox settings and rules."""

import re
from collections.abc import Iterator
from pathlib import Path
from tempfile import gettempdir
from typing import Any, NamedTuple

from lsp_server.config.faults import Fault
from lsp_server.config.layer import Layer, joined
from lsp_server.config.rules import Rule, path_pattern, wildcard
from lsp_server.config.settings import SANDBOX_MODES
from lsp_server.config.toml import Table

_WORKSPACE = (":workspace_roots", ":project_roots", ":cwd")
_BUILT_IN: dict[str, Table] = {
    ":read-only": {"filesystem": {":root": "read"}},
    ":workspace": {"filesystem": {":root": "read", ":workspace_roots": {".": "write"}}},
}
_ACCESS = {"read": "read", "write": "write", "deny": "deny", "none": "deny"}
_MINIMAL = ("/bin", "/sbin", "/usr", "/etc", "/lib", "/lib64", "/nix/store", "/System/Library", "/opt/homebrew")
# These say where Codex's proxy listens, or allow more. None of them limits where a command may connect.
_NOT_LIMITS = re.compile(
    r"enabled|(proxy|socks)_url|enable_socks5(_udp)?|(allow_)?unix_sockets|allow_(local_binding|upstream_proxy)"
    r"|dangerously_allow_\w+"
)


class _Entry(NamedTuple):
    access: str
    pattern: str
    folder: Path
    text: str
    is_glob: bool
    depth: int | None


class Profiles:
    """The profiles of the layers so far, and the one that is chosen."""

    def __init__(self, home: Path, folder: Path) -> None:
        self._home, self._folder = home, folder
        self._tables: Table = {}
        self._chosen: Any = None

    def take(self, layer: Layer) -> None:
        """A layer that chooses a profile, or changes the chosen one, gets its values. So trust has its say on them."""
        defined = layer.raw.get("permissions")
        defined = defined if isinstance(defined, dict) else {}
        self._tables = joined(self._tables, defined)
        # Some installers write the choice below the header of `permissions`.
        self._chosen = layer.raw.get("default_permissions", defined.get("default_permissions", self._chosen))
        if self._chosen is None or not ("default_permissions" in layer.raw or defined):
            return
        if self._chosen == ":danger-full-access":
            _narrow(layer, "danger-full-access")
        elif (profile := self._resolved(self._chosen)) is None:
            message = (
                f'there is no profile {self._chosen!r:.60}, or none that it extends; using sandbox_mode = "read-only"'
            )
            layer.faults.append(Fault(("default_permissions",), message, "warning"))
            _narrow(layer, "read-only")
        else:
            self._apply(layer, profile)

    def _resolved(self, name: Any) -> Table | None:
        profile: Table = {}
        for _ in range(20):
            if not isinstance(name, str) or not isinstance(
                table := _BUILT_IN.get(name) or self._tables.get(name), dict
            ):
                break
            profile = dict(joined(table, profile))
            if (name := table.get("extends")) is None:
                return profile
        return None

    def _apply(self, layer: Layer, profile: Table) -> None:
        key, entries = ("permissions", str(self._chosen)), list(self._entries(_table(profile, "filesystem")))
        plain = sorted((each for each in entries if not each.is_glob), key=lambda each: len(each.folder.parts))
        of_workspace = [each for each in plain if self._folder.is_relative_to(each.folder)]
        if not any(each.folder == each.folder.parent and each.access != "deny" for each in plain):
            message = 'commands cannot be kept from reading the rest of the disk; using approval_policy = "untrusted"'
            layer.faults.append(Fault((*key, "filesystem"), message, "warning"))
            layer.values["approval_policy"] = "untrusted"
            entries.append(self._entry(Path("/"), ".", "deny", ":root"))
        writes = [each for each in plain if each.access == "write"]
        inside = [each for each in writes if self._folder in each.folder.parents]
        may_write = inside or (of_workspace and of_workspace[-1].access == "write")
        _narrow(layer, "workspace-write" if may_write else "read-only")
        has_minimal = _table(profile, "filesystem").get(":minimal") in ("read", "write")
        minimal = [self._entry(Path(folder), ".", "read", ":minimal") for folder in _MINIMAL if has_minimal]
        rules = []
        for entry in entries:
            is_own = entry.folder.is_relative_to(self._folder) or entry in of_workspace[-1:]
            if entry.access == "deny" or (entry.access == "read" and may_write and is_own):
                wider = ("read", "write") if entry.access == "deny" else ("write",)
                below = [each for each in plain if each.access in wider and entry.folder in each.folder.parents]
                below += minimal if entry.access == "deny" and entry.folder == entry.folder.parent else []
                rules.append(_rule(entry, [] if entry.is_glob else below, layer.source))
        network = _table(profile, "network")
        rules += [
            Rule("forbidden", "host", wildcard(re.sub(r"^\*\*\.", "*", host)), host, layer.source)
            for host in _denied_hosts(network)
        ]
        limit = next((name for name, value in network.items() if not _leaves_open(name, value)), None)
        if limit and network.get("enabled") is True:
            what = "to domains" if "domains" in limit else "in this way"
            message = f"a command's network cannot be limited {what}, so each command asks for it"
            layer.faults.append(Fault((*key, "network", limit), message, "warning"))
        outside = [
            each.folder for each in writes if not each.folder.is_relative_to(self._folder) and each not in of_workspace
        ]
        guarded = [each.folder for each in plain if each.access == "read"]
        roots = [str(root) for root in outside if not any(root in each.parents for each in guarded)]
        is_open = network.get("enabled") is True and not limit
        options = {"network_access": is_open, "writable_roots": roots} | layer.values.get("sandbox_workspace_write", {})
        layer.values["sandbox_workspace_write"] = options | (
            {"network_access": False} if network and not is_open else {}
        )
        layer.values["rules"] = [*layer.values.get("rules", ()), *dict.fromkeys(rules)]

    def _entries(self, filesystem: Table) -> Iterator[_Entry]:
        for name, value in filesystem.items():
            if name in _WORKSPACE or name == ":root":
                base, start = Path("/") if name == ":root" else self._folder, "."
            elif name in (":slash_tmp", ":tmpdir") and _ACCESS.get(str(value)) == "deny":
                base, start = Path("/tmp" if name == ":slash_tmp" else gettempdir()), "."
            elif name.startswith(":") or isinstance(value, int):  # what every sandbox has, and a depth for globs
                continue
            else:
                base = self._home if name.startswith("~") else Path("/") if name.startswith("/") else self._folder
                start = name.removeprefix("~")
            for below, access in value.items() if isinstance(value, dict) else [(".", value)]:
                text = name if below == "." else f"{name}/{below}"
                yield self._entry(base, f"{start}/{below}", _ACCESS.get(str(access), "deny"), text)

    def _entry(self, base: Path, written: str, access: str, text: str) -> _Entry:
        pattern, folder, depth = path_pattern(base, written)
        is_glob = bool(re.search(r"[*?\[{]", re.sub(r"(/\*\*|/\.)+$", "", written)))
        return _Entry(access, pattern, Path(folder), f'"{text}" = "{access}"', is_glob, depth)


def _rule(entry: _Entry, opened: list[_Entry], source: str) -> Rule:
    return Rule(
        "forbidden",
        "read" if entry.access == "deny" else "edit",
        entry.pattern,
        entry.text,
        source,
        unless="|".join(each.pattern for each in opened) or "(?!)",
        folder=entry.folder.as_posix(),
        depth=entry.depth,
        excepted=tuple(each.folder.as_posix() for each in opened),
        is_of_sandbox=True,
    )


def _denied_hosts(network: Table) -> list[str]:
    listed = network.get("denied_domains")  # Codex's earlier spelling
    denied = [host for host, decision in _table(network, "domains").items() if decision != "allow"]
    return denied + ([host for host in listed if isinstance(host, str)] if isinstance(listed, list) else [])


def _leaves_open(name: str, value: Any) -> bool:
    """A key or a shape that is not known here may be a limit."""
    match name, value:
        case ("mode", "full") | ("denied_domains", []):
            return True
        case "domains", dict():
            return "*" in value and all(decision == "allow" for decision in value.values())
        case "allowed_domains", list():
            return "*" in value
    return bool(_NOT_LIMITS.fullmatch(name))


def _table(table: Table, name: str) -> Table:
    return found if isinstance(found := table.get(name), dict) else {}


def _narrow(layer: Layer, mode: Any) -> None:
    layer.values["sandbox_mode"] = min(layer.values.get("sandbox_mode", mode), mode, key=SANDBOX_MODES.index)

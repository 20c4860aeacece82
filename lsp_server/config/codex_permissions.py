"""Turns the permission profile that a Codex config chooses into our sandbox settings and rules."""

import re
from collections.abc import Iterator
from pathlib import Path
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


class _Entry(NamedTuple):
    access: str
    pattern: str
    folder: Path
    text: str
    is_glob: bool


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
        self._chosen = layer.raw.get("default_permissions", self._chosen)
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
        rules = []
        for entry in entries:
            is_own = entry.folder.is_relative_to(self._folder) or entry in of_workspace[-1:]
            if entry.access == "deny" or (entry.access == "read" and may_write and is_own):
                wider = ("read", "write") if entry.access == "deny" else ("write",)
                below = (each.pattern for each in plain if each.access in wider and entry.folder in each.folder.parents)
                unless = "|".join(() if entry.is_glob else below) or "(?!)"
                about: Any = "read" if entry.access == "deny" else "edit"
                rules.append(
                    Rule(
                        "forbidden", about, entry.pattern, entry.text, layer.source, "", unless, str(entry.folder), True
                    )
                )
        network = _table(profile, "network")
        domains = _table(network, "domains")
        denied = [host for host, decision in domains.items() if decision != "allow"]
        rules += [
            Rule("forbidden", "host", wildcard(re.sub(r"^\*\*\.", "*", host)), host, layer.source) for host in denied
        ]
        is_limited = bool(denied or (domains and "*" not in domains))
        if is_limited and network.get("enabled") is True:
            message = "a command's network cannot be limited to domains, so each command asks for it"
            layer.faults.append(Fault((*key, "network", "domains"), message, "warning"))
        outside = [
            each.folder for each in writes if not each.folder.is_relative_to(self._folder) and each not in of_workspace
        ]
        guarded = [each.folder for each in plain if each.access == "read"]
        roots = [str(root) for root in outside if not any(root in each.parents for each in guarded)]
        options = {"network_access": network.get("enabled") is True and not is_limited, "writable_roots": roots}
        layer.values["sandbox_workspace_write"] = options | layer.values.get("sandbox_workspace_write", {})
        layer.values["rules"] = [*layer.values.get("rules", ()), *dict.fromkeys(rules)]

    def _entries(self, filesystem: Table) -> Iterator[_Entry]:
        for name, value in filesystem.items():
            if name in _WORKSPACE or name == ":root":
                base, start = Path("/") if name == ":root" else self._folder, "."
            elif name.startswith(":") or isinstance(value, int):  # what every sandbox has, and a depth for globs
                continue
            else:
                base = self._home if name.startswith("~") else Path("/") if name.startswith("/") else self._folder
                start = name.removeprefix("~")
            for below, access in value.items() if isinstance(value, dict) else [(".", value)]:
                text = name if below == "." else f"{name}/{below}"
                yield self._entry(base, f"{start}/{below}", _ACCESS.get(str(access), "deny"), text)

    def _entry(self, base: Path, written: str, access: str, text: str) -> _Entry:
        pattern, folder = path_pattern(base, written)
        is_glob = bool(re.search(r"[*?\[{]", re.sub(r"(/\*\*|/\.)+$", "", written)))
        return _Entry(access, pattern, Path(folder), f'"{text}" = "{access}"', is_glob)


def _table(table: Table, name: str) -> Table:
    return found if isinstance(found := table.get(name), dict) else {}


def _narrow(layer: Layer, mode: Any) -> None:
    layer.values["sandbox_mode"] = min(layer.values.get("sandbox_mode", mode), mode, key=SANDBOX_MODES.index)

"""Turns the `tools` and `permission` of an opencode agent into denied tools and rules."""

import os
import re
from collections import defaultdict
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from attrs import evolve

from lsp_server.config.faults import Unreadable
from lsp_server.config.loader import Loaded
from lsp_server.config.rules import Rule, RuleDecision, Subject, wildcard
from lsp_server.roles.header import Header
from lsp_server.roles.role import DELEGATING_TOOLS, WRITING_TOOLS

_TOOLS: dict[str, tuple[str, ...]] = {
    "read": ("read_file",),
    "list": ("list_directory",),
    "glob": ("glob",),
    "grep": ("grep",),
    "lsp": ("diagnostics",),
    "edit": WRITING_TOOLS,  # opencode has one permission for all that write
    "bash": ("bash",),
    "webfetch": ("web_fetch",),
    "question": ("ask_user",),
    "task": DELEGATING_TOOLS,
    "mcp": ("mcp",),
}
_AS_EDIT = {
    "write": "write_file|delete_file|apply_patch",
    "patch": "apply_patch",
    "apply_patch": "apply_patch",
    "multiedit": "search_replace",
}
_OUTSIDE = "external_directory"
_LACKING = ("websearch", "codesearch", "browser", "todowrite", "todoread", "doom_loop", "plan_enter", "plan_exit")
_SUBJECTS: dict[str, Subject] = {
    "bash": "command",
    "read": "read",
    "edit": "edit",
    "task": "role",
    "mcp": "tool",
    _OUTSIDE: "read",
}
_DECISIONS: dict[Any, RuleDecision] = {"allow": "allow", True: "allow", "ask": "prompt"}  # all else denies

_Entries = list[tuple[str, RuleDecision]]  # the last that matches decides


class Permissions:
    def __init__(self, header: Header, source: str, home: Path, loaded: Loaded) -> None:
        self.denied: set[str] = set()
        self.rules: list[Rule] = []
        self.unused: list[str] = []
        self._header, self._source, self._home = header, source, home
        self._root = loaded.folders[0].as_posix()  # the repository's, where opencode's relative paths start
        self._servers = [re.sub(r"[^\w-]", "_", f"{name}_") for name in loaded.settings.mcp_servers]
        self._entries: dict[str, _Entries] = defaultdict(list)
        for key in ("tools", "permission"):
            for name, value in _table(header, key).items():
                patterns = value if isinstance(value, dict) else {"*": value}
                self._take(key, name, [(str(each), _decision(written)) for each, written in patterns.items()])
        for tool, listed in self._entries.items():
            last_for_all = max((number for number, (pattern, _) in enumerate(listed) if pattern == "*"), default=0)
            self._settle(tool, listed[last_for_all:])

    def _take(self, key: str, name: str, entries: _Entries) -> None:
        strictest = _strictest(entries)
        matched = [tool for tool in _TOOLS if fnmatchcase(tool, name)]
        matched += [_OUTSIDE] if name == _OUTSIDE or (name == "*" and key == "permission") else []
        for tool in matched:
            self._entries[tool] += [("*", strictest)] if tool == "mcp" else entries
        if name == "write" and strictest == "forbidden":
            self.denied.update(("write_file", "delete_file"))
        elif name in _AS_EDIT:
            if strictest != "allow":
                self.rules.append(Rule(strictest, "tool", f"(?:{_AS_EDIT[name]})$", f"{key}.{name}", self._source))
        elif name in _LACKING:
            self.unused += [f"{key}.{name}"] if strictest != "allow" else []
        elif name != _OUTSIDE and re.search(r"[_*?]", name):  # an MCP tool is named `server_tool`
            self._entries["mcp"].append((name, strictest))
            if strictest != "allow" and not (matched or self._names_a_server(name)):
                self.unused.append(f"{key}.{name}")
        elif not matched and strictest != "allow":
            why = "a skill is a file that agents read" if name == "skill" else "there is no such tool here"
            self._header.fault(key, f"{name!r:.60} is not enforced: {why}", "warning")

    def _names_a_server(self, name: str) -> bool:
        start = re.split(r"[*?]", name)[0]
        return any(start.startswith(each) or (start != name and each.startswith(start)) for each in self._servers)

    def _settle(self, tool: str, listed: _Entries) -> None:
        if tool == _OUTSIDE or (tool in _SUBJECTS and any(pattern != "*" for pattern, _ in listed)):
            self.rules += [
                self._rule(tool, *each, listed[n + 1 :]) for n, each in enumerate(listed) if each[1] != "allow"
            ]
        elif _strictest(listed) == "forbidden":
            self.denied.update(_TOOLS[tool])
        elif _strictest(listed) == "prompt":
            names = "|".join([*_TOOLS[tool], *(["apply_patch"] if tool == "edit" else [])])
            self.rules.append(Rule("prompt", "tool", f"(?:{names})(?:$|__)", f"{tool}: ask", self._source))

    def _rule(self, tool: str, written: str, decision: RuleDecision, later: _Entries) -> Rule:
        unless = "|".join(self._pattern(tool, each) for each, _ in later) or "(?!)"
        pattern = self._pattern(tool, written)
        rule = Rule(decision, _SUBJECTS[tool], pattern, f"{tool} {written}", self._source, unless=unless)
        if rule.about not in ("read", "edit"):
            return rule
        outside, folder = f"(?!{re.escape(self._root)}(?:/|$))", self._split(written)[0]
        if tool == _OUTSIDE:
            pattern, folder = f"{outside}(?:{pattern})", "/" if written.startswith("*") else folder
        else:
            # A restriction takes the wider reading: `**/.env` is also the one at the top, and `*.env` any outside.
            pattern += "|" + self._pattern(tool, re.sub(r"^(\*+|\.)/", "", written))
            pattern += f"|{outside}(?:{wildcard(written, has_marks=True)})" if written.startswith("*") else ""
        return evolve(rule, pattern=pattern, folder=folder, excepted=tuple(self._split(each)[0] for each, _ in later))

    def _pattern(self, tool: str, written: str) -> str:
        if tool == "mcp":
            return "mcp__" + "".join({"*": ".*", "?": ".", "_": "__?"}.get(c, re.escape(c)) for c in written) + "$"
        if tool in ("bash", "task") or (tool == _OUTSIDE and written.startswith("*")):
            return wildcard(written, has_marks=True)
        folder, rest = self._split(written)
        below = f"/(?:{wildcard(rest, has_marks=True)})" if rest else "$"
        is_whole = tool == _OUTSIDE and not rest.strip("*")
        return re.escape(folder.rstrip("/")) + ("(?:/|$)" if is_whole else below)

    def _split(self, written: str) -> tuple[str, str]:
        """The real path before its wildcards, and the rest."""
        whole = re.sub(r"^(~|\$HOME)(?=/|$)", lambda _: self._home.as_posix(), written).replace("\0", "")
        parts = whole.split("/")
        plain = next((number for number, part in enumerate(parts) if re.search(r"[*?]", part)), len(parts))
        start = "/" if whole.startswith("/") else self._root
        return Path(os.path.realpath(Path(start, *parts[:plain]))).as_posix(), "/".join(parts[plain:])


def _strictest(entries: _Entries) -> RuleDecision:
    order: tuple[RuleDecision, ...] = ("forbidden", "prompt", "allow")
    return min((decision for _, decision in entries), key=order.index, default="allow")


def _decision(value: Any) -> RuleDecision:
    return _DECISIONS.get(value.strip().lower() if isinstance(value, str) else value is True, "forbidden")


def _table(header: Header, key: str) -> dict[str, Any]:
    try:
        value = header.fields[key].data() if key in header.fields else None
    except Unreadable as error:
        header.fault(key, str(error))
        return {}
    if isinstance(value, list) or (key == "tools" and isinstance(value, str)):  # as Claude Code lists those it may use
        listed = [word.lower() for word in header.fields[key].words()]
        return {"*": False} | {"edit" if word in _AS_EDIT else word: True for word in listed}
    return (
        {str(name): each for name, each in value.items()} if isinstance(value, dict) else {"*": value} if value else {}
    )

"""Reads the permissions in Claude Code's settings.json."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from attrs import evolve

from lsp_server.config.faults import Fault, Unreadable
from lsp_server.config.json_text import STRING, line_of, parse_json, without_comments
from lsp_server.config.layer import Layer
from lsp_server.config.rules import Paths, Rule, RuleDecision, Subject, path_pattern, wildcard
from lsp_server.config.spelling import near_word
from lsp_server.config.toml import Table

_DECISIONS: dict[str, RuleDecision] = {"deny": "forbidden", "ask": "prompt", "allow": "allow"}
_RULE = re.compile(r"(?s)\s*([\w*.-]+)\s*(?:\((.*)\))?\s*")
_LIST = re.compile(rf'"(deny|ask)"\s*:?\s*\[?((?:[\s,]*+{STRING}(?!\s*:))*+)')
_PATHS: dict[str, Subject] = dict.fromkeys(("Read", "Grep", "Glob"), "read")
_PATHS |= dict.fromkeys(("Edit", "Write", "MultiEdit", "NotebookEdit"), "edit")
_TOOLS = {
    "Bash": "bash|job",
    "Read": "read_file|grep",
    "Grep": "grep",
    "Glob": "glob",
    "Edit": "edit_file|search_replace|write_file|delete_file|apply_patch",
    "MultiEdit": "edit_file|search_replace|apply_patch",
    "Write": "write_file|delete_file|apply_patch",
    "WebFetch": "web_fetch",
    "AskUserQuestion": "ask_user",
    "Agent": "task|team",
    "Task": "task|team",
}


def read_claude_settings(layer: Layer, text: str, home: Path, folder: Path) -> None:
    """`folder` is where a relative path starts."""
    try:
        raw = parse_json(text)
    except Unreadable as error:
        layer.faults.append(Fault((), f"{error}; only its deny and ask lists are used", line=error.fault.line))
        raw = {"permissions": _salvaged(without_comments(text))}
    reader, permissions, rules = _Reader(layer, home, folder), _table(raw, "permissions"), list[Rule]()
    for name, entries in permissions.items():
        if not (decision := _DECISIONS.get(near_word(name, ["deny", "ask"]) or name)):
            layer.unused.append(f"permissions.{name}")
            continue
        for entry in entries if isinstance(entries, list) else [entries]:
            if fault := reader.add(rules, decision, entry):
                line = line_of(text, entry if isinstance(entry, str) else name)
                layer.faults.append(Fault(("permissions", name), f"{entry!r:.100} {fault}", "warning", line))
    rules += reader.of_sandbox(_table(_table(raw, "sandbox"), "filesystem"))
    layer.values["rules"] = rules
    disabled = raw.get("disabledMcpjsonServers")
    layer.values["mcp_servers"] = (
        {str(name): {"enabled": False} for name in disabled} if isinstance(disabled, list) else {}
    )
    layer.unused += [
        name for name in raw if name not in ("$schema", "permissions", "disabledMcpjsonServers", "sandbox")
    ]
    layer.unused += [f"sandbox.{name}" for name in _table(raw, "sandbox") if name != "filesystem"]


def _table(table: Table, name: str) -> Table:
    return found if isinstance(found := table.get(name), dict) else {}


def _salvaged(text: str) -> dict[str, list[str]]:
    """A slip in the file must not lift a restriction."""
    found: dict[str, list[str]] = {}
    for name, items in _LIST.findall(text):
        for item in re.findall(STRING, items):
            with suppress(ValueError):
                found.setdefault(name, []).append(json.loads(item))
    return found


class _Reader:
    def __init__(self, layer: Layer, home: Path, folder: Path) -> None:
        self._source, self._home, self._folder = layer.source, home, folder
        self._anchor = folder if layer.in_project else Path(layer.source).parent
        self._relative: dict[int, str] = {}  # the globs that `!` can make exceptions to, by their rule's place

    def add(self, rules: list[Rule], decision: RuleDecision, entry: Any) -> str | None:
        """Gives what is wrong with it, if it restricts."""
        found = _RULE.fullmatch(entry) if isinstance(entry, str) else None
        tool = found[1] if found else str(entry).partition("(")[0].strip()
        tool = near_word(tool, [*_TOOLS, *_PATHS]) or tool if decision != "allow" else tool
        inner = (found[2] or "").strip() if found else ""

        def add(about: Subject, pattern: str, folder: str = "", depth: int | None = None) -> None:
            rules.append(Rule(decision, about, pattern, str(entry), self._source, folder=folder, depth=depth))

        if tool == "Bash" and inner and inner != "*":
            add("command", wildcard(re.sub(r"\s*:\*$", " *", inner).strip()))
        elif tool == "WebFetch" and inner.startswith("domain:"):
            add("host", wildcard(inner.removeprefix("domain:").strip().lower()))
        elif decision == "allow":
            pass  # we ask for nothing else that it could allow, and a bare `Bash` would open the network to all
        elif tool in _PATHS and inner.startswith("!"):
            self._except(rules, decision, _PATHS[tool], inner[1:])
        elif tool in _PATHS and inner:
            self._relative |= {} if inner.startswith(("/", "~/")) else {len(rules): _at_any_depth(inner)}
            add(_PATHS[tool], *self._path(inner))
        elif tool in ("Agent", "Task") and inner:
            add("role", f"(?i){re.escape(inner)}$")
        elif tool.startswith("mcp__") or "*" in tool:
            add("tool", f"{wildcard(tool)}|{wildcard(f'{tool}__*')}")
        elif tool in _TOOLS:
            add("tool", f"(?:{_TOOLS[tool]})$")
            return None if found and inner in ("", "*") else "is not understood, so it holds for the whole tool"
        elif tool == "Skill":
            return "is not enforced: a skill is a file that agents read. Switch it off in skills.config"
        elif not found:
            return "is not a rule"
        return None

    def _except(self, rules: list[Rule], decision: RuleDecision, about: Subject, written: str) -> None:
        """As in .gitignore, it opens nothing in a folder that is barred as a whole."""
        opened = path_pattern(self._folder, _at_any_depth(written)).pattern
        for place, glob in self._relative.items():
            if ((rule := rules[place]).decision, rule.about) == (decision, about):
                within = path_pattern(self._folder, f"{glob}/*").pattern
                rules[place] = evolve(rule, unless=f"(?!{within})(?:{opened})|{rule.unless}")

    def of_sandbox(self, filesystem: Table) -> Iterator[Rule]:
        lists: dict[str, Subject] = {"denyRead": "read", "denyWrite": "edit"}
        for name, about in lists.items():
            allowed = [self._sandbox_path(each) for each in _texts(filesystem, "allowRead") if about == "read"]
            for entry in _texts(filesystem, name):
                pattern, folder, depth = self._sandbox_path(entry)
                opened = [each for each in allowed if not re.match(each.pattern, folder)]
                unless, excepted = "|".join(each.pattern for each in opened), tuple(each.folder for each in opened)
                rule = Rule("forbidden", about, pattern, f"{name} {entry}", self._source, is_of_sandbox=True)
                yield evolve(rule, unless=unless or "(?!)", folder=folder, depth=depth, excepted=excepted)

    def _sandbox_path(self, written: str) -> Paths:
        base = self._home if written.startswith("~") else Path("/") if written.startswith("/") else self._anchor
        return path_pattern(base, written.removeprefix("~"))

    def _path(self, written: str) -> Paths:
        for start, base in (("//", Path("/")), ("~/", self._home), ("/", self._anchor)):
            if written.startswith(start):
                return path_pattern(base, written.removeprefix(start))
        return path_pattern(self._folder, _at_any_depth(written))


def _at_any_depth(written: str) -> str:
    """Claude Code matches a single name at any depth, with or without `./` before it and `/**` after it."""
    name = re.sub(r"^\./|/(\*\*)?$", "", written)
    return written if "/" in name or name in ("", ".", "..") else f"**/{name}"


def _texts(table: Table, name: str) -> list[str]:
    return [each for each in found if isinstance(each, str)] if isinstance(found := table.get(name), list) else []

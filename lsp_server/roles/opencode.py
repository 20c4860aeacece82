"""Reads an agent of opencode: a Markdown file whose header switches tools off, or sets their permissions."""

import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from lsp_server.config.faults import Unreadable, has_error
from lsp_server.config.layer import Layer, read_layer
from lsp_server.config.rules import Rule, RuleDecision, Subject, wildcard
from lsp_server.config.settings import ON_THIS_MACHINE
from lsp_server.roles.claude import permission_of
from lsp_server.roles.header import Header, read_header
from lsp_server.roles.reading import Reading, check_name, first_line, skipped
from lsp_server.roles.role import DELEGATING_TOOLS, WRITING_TOOLS, Role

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
_AS_EDIT = ("write", "patch", "multiedit", "apply_patch")
_SUBJECTS: dict[str, Subject] = {"bash": "command", "read": "read", "edit": "edit", "task": "role"}
_DECISIONS: dict[Any, RuleDecision] = {"allow": "allow", True: "allow", "ask": "prompt"}  # all else denies
_UNUSED = ("temperature", "top_p", "prompt", "variant")
_RESTRICTING = {"tools": "tools", "permission": "permission", "permissions": "permission", "disable": "disable"}
_KEYS = (
    "name",
    "description",
    "mode",
    "model",
    "steps",
    "maxSteps",
    "hidden",
    "color",
    *_RESTRICTING.values(),
    *_UNUSED,
)


def read_opencode_role(path: Path, text: str, home: Path, in_project: bool) -> Reading:
    try:
        header = read_header(text, _KEYS, _RESTRICTING, prose="description")
    except Unreadable as error:
        return Reading(faults=[error.fault])
    check_name(path.stem, header.faults)
    if header.word("disable") == "true":
        header.fault("disable", "the agent is switched off", "hint")
        return Reading(faults=header.faults)
    denied, rules = _restrictions(header, str(path))
    if has_error(header.faults):
        return skipped(header.faults)
    steps = header.word("steps") or header.word("maxSteps") or ""
    raw = {"agents": {"max_rounds": int(steps)}} if steps.isdecimal() and len(steps) < 16 else {}
    layer = read_layer(Layer(str(path), in_project), raw, home, path.parent)
    layer.values |= {"rules": rules} if rules else {}
    provider, _, model = (header.word("model") or "").partition("/")
    description = header.fields["description"].prose() if "description" in header.fields else ""
    role = Role(
        name=path.stem,
        description=description or first_line(header.body),
        instructions=header.body,
        permission=permission_of(None, denied),
        source=str(path),
        model=model or provider or None,
        model_provider=provider if model and provider in ON_THIS_MACHINE else None,
        denied_tools=denied,
        unused=tuple(key for key in _UNUSED if key in header.fields),
    )
    return Reading(role, header.faults, layer)


def _restrictions(header: Header, source: str) -> tuple[frozenset[str], list[Rule]]:
    """For each tool, its entries in order. The last that matches decides."""
    entries: dict[str, list[tuple[str, RuleDecision]]] = {tool: [] for tool in _TOOLS}
    denied: set[str] = set()
    for key in ("tools", "permission"):
        for name, value in _table(header, key).items():
            patterns = value if isinstance(value, dict) else {"*": value}
            decided = [(str(each), _DECISIONS.get(_word(written), "forbidden")) for each, written in patterns.items()]
            restricts = any(decision != "allow" for _, decision in decided)
            if name in _AS_EDIT:
                denied.update(("write_file", "delete_file") if restricts and name == "write" else ())
            elif matched := [tool for tool in _TOOLS if fnmatchcase(tool, name)]:
                for tool in matched:
                    entries[tool] += decided
            elif restricts and (server := re.match(r"([\w-]+?)_?\*$|([^\W_]+)_\w", name)):
                denied.add(f"mcp__{server[1] or server[2]}")
    rules = []
    for tool, listed in entries.items():
        last_for_all = max((number for number, (pattern, _) in enumerate(listed) if pattern == "*"), default=0)
        listed = listed[last_for_all:]
        strictest = {decision for _, decision in listed} - {"allow"}
        if tool in _SUBJECTS and any(pattern != "*" for pattern, _ in listed):
            rules += _by_pattern(tool, listed, source)
        elif "forbidden" in strictest:
            denied.update(_TOOLS[tool])
        elif strictest:
            names = "|".join([*_TOOLS[tool], *(["apply_patch"] if tool == "edit" else [])])
            rules.append(Rule("prompt", "tool", f"(?:{names})(?:$|__)", f"{tool}: ask", source))
    return frozenset(denied), rules


def _by_pattern(tool: str, listed: list[tuple[str, RuleDecision]], source: str) -> list[Rule]:
    def pattern_of(written: str) -> str:
        is_relative = tool in ("read", "edit") and not written.startswith(("*", "/"))
        return wildcard(f"*/{written}" if is_relative else written)

    rules = []
    for number, (written, decision) in enumerate(listed):
        if decision != "allow":
            unless = "|".join(pattern_of(later) for later, _ in listed[number + 1 :]) or "(?!)"
            rules.append(Rule(decision, _SUBJECTS[tool], pattern_of(written), f"{tool} {written}", source, "", unless))
    return rules


def _word(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value is True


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

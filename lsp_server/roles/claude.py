"""Reads a Claude Code role: a Markdown file, with that program's tool names and model aliases."""

from pathlib import Path
from typing import Any

from lsp_server.config.faults import Unreadable, has_error
from lsp_server.config.layer import Layer, read_layer
from lsp_server.config.spelling import near_word, same_word
from lsp_server.config.toml import Table
from lsp_server.config.typos import in_header
from lsp_server.protocol.types import Difficulty, Permission
from lsp_server.roles.header import Header, read_header
from lsp_server.roles.reading import Reading, check_name, skipped
from lsp_server.roles.role import DELEGATING_TOOLS, TOOLS, WRITING_TOOLS, Role

TOOL_NAMES: dict[str, tuple[str, ...]] = {
    "Read": ("read_file",),
    "LS": ("list_directory",),
    "Glob": ("glob",),
    "Grep": ("grep",),
    "LSP": ("diagnostics",),
    "Edit": ("edit_file", "search_replace"),
    "MultiEdit": ("edit_file", "search_replace"),
    "Write": ("write_file", "delete_file"),
    "Bash": ("bash",),
    "WebFetch": ("web_fetch",),
    "AskUserQuestion": ("ask_user",),
    "Agent": DELEGATING_TOOLS,
    "Task": DELEGATING_TOOLS,
}
_ALL_NAMES = TOOL_NAMES | {tool: (tool,) for tool in TOOLS if not same_word(tool, TOOL_NAMES)}
MODEL_ALIASES: dict[str, Difficulty] = {"haiku": "simple", "sonnet": "hard", "opus": "hard", "fable": "hard"}
PERMISSION_MODES = ("default", "acceptEdits", "auto", "dontAsk", "bypassPermissions", "delegate", "manual", "plan")
_UNUSED = ("color", "hooks", "memory", "background", "isolation")  # they still end a description
_KEYS = (
    *("name", "description", "tools", "disallowedTools", "model", "effort", "permissionMode", "maxTurns", "mcpServers"),
    *("model_provider", "skills", *_UNUSED),
)
_RESTRICTING = {key: key for key in ("tools", "disallowedTools", "permissionMode", "maxTurns")} | {
    "allowedTools": "tools",
    "deniedTools": "disallowedTools",
    "disabledTools": "disallowedTools",
}


def read_claude_role(path: Path, text: str, home: Path, in_project: bool) -> Reading:
    try:
        header = read_header(text, _KEYS, _RESTRICTING, prose="description")
    except Unreadable as error:
        return Reading(faults=[error.fault])
    name = header.word("name") or path.stem
    check_name(name, header.faults)
    description = header.fields["description"].prose() if "description" in header.fields else ""
    if not description:
        header.fault("description", "is required")
    tools, denied = _allowed(header), _denied(header)
    plans = header.choice("permissionMode", PERMISSION_MODES) == "plan"
    layer = read_layer(Layer(str(path), in_project), _settings(header), home, path.parent)
    for fault in layer.faults:
        header.fault("maxTurns" if fault.key[0] == "agents" else "mcpServers", str(fault), fault.severity)
    if has_error(header.faults):
        return skipped(header.faults)
    model = header.word("model") or "inherit"
    alias = same_word(model.partition("[")[0], MODEL_ALIASES)
    role = Role(
        name=name,
        description=description,
        instructions=header.body,
        permission="explore" if plans else permission_of(tools, denied),
        source=str(path),
        difficulty=MODEL_ALIASES[alias] if alias else None,
        model=alias or (None if model.lower() == "inherit" else model),
        model_provider=header.word("model_provider"),
        effort=_effort((header.word("effort") or "").lower()),
        skills=tuple(header.fields["skills"].words()) if "skills" in header.fields else (),
        unused=tuple(key for key in _UNUSED[1:] if key in header.fields),
        tools=tools,
        denied_tools=denied,
        doubts=in_header(str(path), header.unknown),
    )
    return Reading(role, header.faults, layer)


def _effort(written: str) -> str | None:
    """Claude Code also takes a number, on a scale to 100."""
    if not (written.isdecimal() and len(written) < 10):
        return written or None
    return next((level for most, level in ((50, "low"), (85, "medium"), (100, "high")) if int(written) <= most), "max")


def permission_of(tools: frozenset[str] | None, denied: frozenset[str]) -> Permission:
    if not (set(WRITING_TOOLS) if tools is None else tools.intersection(WRITING_TOOLS)) - denied:
        return "explore"
    return "inherit" if tools is None else "worker"


def _ours(name: str | None) -> tuple[str, ...]:
    if name and name.startswith("mcp__"):
        return (name.removesuffix("__*"),)
    return _ALL_NAMES.get(same_word(name or "", _ALL_NAMES) or "", ())


def _allowed(header: Header) -> frozenset[str] | None:
    if "tools" not in header.fields:
        return None
    words = header.fields["tools"].words()
    if " ".join(words).lower() in ("*", "all", "all tools", "inherit"):
        return None
    tools: set[str] = set()
    for word in words:
        name, _, pattern = word.partition("(")
        if name.lower() in ("except", "but", "not", "no", "without"):
            header.fault("tools", "cannot list exceptions; put them under disallowedTools")
        elif not _ours(name.strip()) and (meant := near_word(name, TOOL_NAMES)):
            header.fault("tools", f"{name!r} is not a tool; did you mean {meant}?", "hint")
        elif pattern.rstrip(")") in ("", "*", "**"):
            tools.update(_ours(name.strip()))
        elif _ours(name.strip()):
            header.fault("tools", f"{word!r:.60} is left out: a tool cannot be limited to a pattern", "warning")
    return frozenset(tools)


def _denied(header: Header) -> frozenset[str]:
    denied: set[str] = set()
    for word in header.fields["disallowedTools"].words() if "disallowedTools" in header.fields else ():
        name = word.partition("(")[0].strip()
        tools = (*TOOLS, "mcp") if name == "*" else _ours(name) or _ours(near_word(name, _ALL_NAMES))
        if not tools and len(name) < 4:  # a longer name may be a tool that we lack; this is a piece of one
            header.fault("disallowedTools", f"{name!r} is not a tool")
        denied.update(tools)
    return frozenset(denied)


def _settings(header: Header) -> Table:
    raw: Table = {}
    if turns := header.word("maxTurns"):
        raw["agents"] = {"max_rounds": int(turns) if turns.isdecimal() and len(turns) < 16 else turns}
    if "mcpServers" in header.fields:
        try:
            if servers := _servers(header.fields["mcpServers"].data()):
                raw["mcp_servers"] = servers
        except Unreadable as error:
            header.fault("mcpServers", str(error))
    return raw


def _servers(value: Any) -> Table:
    """Definitions only: a bare name refers to a server that the role inherits anyway."""
    tables = [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]
    return {
        name: {"http_headers": entry.get("headers"), **entry, "tools": None} if isinstance(entry, dict) else entry
        for table in tables
        for name, entry in table.items()
    }

"""Reads a custom agent of GitHub Copilot: a Markdown file in .github/agents."""

import re
from pathlib import Path

from lsp_server.config.faults import Unreadable, has_error
from lsp_server.roles.claude import permission_of
from lsp_server.roles.header import Header, read_header
from lsp_server.roles.reading import Reading, check_name, first_line, skipped
from lsp_server.roles.role import DELEGATING_TOOLS, WRITING_TOOLS, Role

_SEARCH = ("glob", "grep", "list_directory")
_EDIT = ("edit_file", "search_replace")
# By the names of github.com and of VS Code, old and new. One with no match here, such as `runTests`, gives nothing.
_TOOLS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("execute", "shell", "bash", "powershell", "runcommands", "runinterminal"), ("bash",)),
    **dict.fromkeys(("readfile", "view"), ("read_file",)),
    **dict.fromkeys(("agent", "customagent", "task", "runsubagent"), DELEGATING_TOOLS),
    **dict.fromkeys(("web", "fetch", "webfetch", "fetchwebpage"), ("web_fetch",)),
    **dict.fromkeys(("edit", "editfiles"), WRITING_TOOLS),
    **dict.fromkeys(("multiedit", "replacestringinfile", "inserteditintofile"), _EDIT),
    **dict.fromkeys(("write", "create", "createfile"), ("write_file",)),
    **dict.fromkeys(("grep", "textsearch", "grepsearch"), ("grep",)),
    **dict.fromkeys(("glob", "filesearch"), ("glob",)),
    **dict.fromkeys(("listdirectory", "listdir"), ("list_directory",)),
    **dict.fromkeys(("problems", "geterrors"), ("diagnostics",)),
    "read": ("read_file", "diagnostics"),
    "search": _SEARCH,
    "codebase": ("read_file", *_SEARCH),
    "askquestions": ("ask_user",),
}
_TOOL_SETS = ("execute", "read", "edit", "search", "agent", "web", "vscode", "runcommands", "runtasks")
_UNUSED = ("model", "mcp-servers", "handoffs", "agents", "hooks")
_KEYS = ("name", "description", "tools", "target", "argument-hint", "infer", "metadata", *_UNUSED)


def read_copilot_role(path: Path, text: str) -> Reading:
    try:
        header = read_header(text, _KEYS, {"tools": "tools"}, prose="description")
    except Unreadable as error:
        return Reading(faults=[error.fault])
    check_name(name := path.stem.removesuffix(".agent"), header.faults)
    if has_error(header.faults):
        return skipped(header.faults)
    description = header.fields["description"].prose() if "description" in header.fields else ""
    tools = copilot_tools(header)
    role = Role(
        name=name,
        description=description or first_line(header.body),
        instructions=header.body,
        permission=permission_of(tools, frozenset()),
        source=str(path),
        tools=tools,
        unused=tuple(key for key in _UNUSED if key in header.fields),
    )
    return Reading(role, header.faults)


def copilot_tools(header: Header) -> frozenset[str] | None:
    if "tools" not in header.fields or "*" in (words := header.fields["tools"].words()):
        return None
    tools: set[str] = set()
    for word in words:
        group, slash, name = word.rpartition("/")
        own = _TOOLS.get(re.sub(r"[_-]", "", group if name == "*" else name).lower(), ())
        if group.lower() in _TOOL_SETS or (own and not slash):
            tools.update(own)
        else:
            # A server's name may hold a slash, and stands for all its tools when it is alone.
            servers = {group, group.rpartition("/")[2]} - {""}
            named = servers if name == "*" else {word, *(f"{server}__{name}" for server in servers)}
            tools.update(re.sub(r"[^A-Za-z0-9_-]", "_", f"mcp__{each}") for each in named)
    return frozenset(tools)

"""Takes a call's arguments in the spellings that models know from other programs' tools."""

import shlex
from typing import Any

from lsp_server.protocol import limits
from lsp_server.tools.tool import Tool

_SPELLINGS = {
    "file_path": ("path", "filePath", "file", "filename", "absolute_path", "target_file"),
    "path": ("file_path", "directory", "dir", "dir_path", "target_directory"),
    "old_string": ("old_str", "oldString", "old_text", "oldText"),
    "new_string": ("new_str", "newString", "new_text", "newText"),
    "replace_all": ("replaceAll",),
    "content": ("file_text", "contents", "text"),
    "offset": ("start_line", "line_start"),
    "command": ("cmd",),
    "background": ("run_in_background", "is_background"),
    "escalate": ("with_escalated_permissions", "dangerouslyDisableSandbox"),
    "justification": ("description",),
    "pattern": ("query", "regex", "glob_pattern"),
    "glob": ("include", "file_pattern", "include_pattern"),
    "ignore_case": ("-i", "case_insensitive", "ignoreCase"),
    "context": ("-C", "context_lines"),
    "before": ("-B",),
    "after": ("-A",),
    "limit": ("head_limit", "max_results"),
    "input": ("patch", "patchText"),
    "id": ("job_id", "bash_id", "shell_id", "task_id"),
    "role": ("subagent_type", "agent_type"),
    "name": ("description", "task_name"),
    "prompt": ("message", "task"),
}
_TYPES = {"js": "*.{js,jsx,mjs,cjs}", "ts": "*.{ts,tsx}", "rust": "*.rs", "python": "*.py", "c": "*.{c,h}"}


def respelled(tool: Tool, given: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The arguments under our names, and those that mean nothing here. An MCP server judges its own."""
    if tool.name.startswith("mcp__"):
        return given, []
    properties = tool.spec.parameters.get("properties", {})
    given = {name: value for name, value in given.items() if value is not None}
    if tool.name == "task":
        return _tasks(given, properties["tasks"]["items"]["properties"])
    arguments = _renamed(given, [*properties, *tool.unlisted])
    {"bash": _bash, "read_file": _read_file, "grep": _grep}.get(tool.name, lambda _: None)(arguments)
    return arguments, [name for name in arguments if name not in (*properties, *tool.unlisted)]


def _renamed(given: dict[str, Any], names: list[str]) -> dict[str, Any]:
    arguments = dict(given)
    for name in names:
        other = next((each for each in _SPELLINGS.get(name, ()) if each in arguments and each not in names), None)
        if other and name not in arguments:
            arguments[name] = arguments.pop(other)
    return arguments


def _tasks(given: dict[str, Any], properties: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    tasks = given.get("tasks", [given])
    if not isinstance(tasks, list) or not all(isinstance(each, dict) for each in tasks):
        return given, []
    tasks = [_renamed(each, list(properties)) for each in tasks]
    for task in tasks:
        if isinstance(task.get("scope"), str):
            task["scope"] = [task["scope"]]
    ignored = [name for each in tasks for name in each if name not in properties]
    return {"tasks": tasks}, [
        *dict.fromkeys(ignored),
        *(name for name in given if "tasks" in given and name != "tasks"),
    ]


def _bash(arguments: dict[str, Any]) -> None:
    if isinstance(words := arguments.get("command"), list) and all(isinstance(word, str) for word in words):
        arguments["command"] = words[2] if len(words) == 3 and words[1] in ("-c", "-lc") else shlex.join(words)
    for name in ("workdir", "cwd"):
        if isinstance(arguments.get(name), str) and isinstance(arguments.get("command"), str):
            folder = arguments.pop(name)
            arguments["command"] = (
                f"cd {shlex.quote(folder)} || exit\n" if folder not in ("", ".") else ""
            ) + arguments["command"]
    if isinstance(arguments.get("timeout_ms"), int | float):
        arguments["timeout"] = arguments.pop("timeout_ms") / 1000
    elif isinstance(seconds := arguments.get("timeout"), int | float) and seconds >= 2 * limits.COMMAND_SECONDS:
        arguments["timeout"] = seconds / 1000  # Claude Code counts in milliseconds
    if arguments.pop("sandbox_permissions", None) == "require_escalated":
        arguments["escalate"] = True
    arguments.pop("description", None)


def _read_file(arguments: dict[str, Any]) -> None:
    match arguments.get("view_range"):
        case [int(first), int(last)]:
            del arguments["view_range"]
            arguments |= {"offset": first, "end_line": last}
    first = arguments.get("offset", 1)
    if isinstance(arguments.get("end_line"), int) and isinstance(first, int):
        last = arguments.pop("end_line")
        arguments |= {"limit": last - max(first, 1) + 1} if last >= first else {}


def _grep(arguments: dict[str, Any]) -> None:
    arguments.pop("-n", None)  # lines always have their numbers
    if isinstance(arguments.get("case_sensitive"), bool):
        arguments["ignore_case"] = not arguments.pop("case_sensitive")
    if arguments.get("output_mode") in ("content", "files_with_matches"):
        arguments["files_only"] = arguments.pop("output_mode") != "content"
    if isinstance(arguments.get("type"), str) and "glob" not in arguments:
        arguments["glob"] = _TYPES.get(kind := arguments.pop("type"), f"*.{kind}")

"""Takes a call's arguments in the spellings that models know from other programs' tools."""

import re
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
_REMARKS = ("description", "explanation", "instruction", "instructions")  # they ask for nothing
_TYPES = {
    "js": "{js,jsx,mjs,cjs,vue}",
    "ts": "{ts,tsx,cts,mts}",
    "rust": "rs",
    "python": "{py,pyi}",
    "py": "{py,pyi}",
    "c": "{c,h}",
    "cpp": "{cpp,cc,cxx,hpp,hh,h}",
    "ruby": "rb",
    "markdown": "{md,mdx}",
    "md": "{md,mdx}",
    "yaml": "{yaml,yml}",
    "go": "go",
    "java": "java",
    "json": "json",
    "toml": "toml",
}
_PATCH = re.compile(r"""(?s)\s*apply_patch <<-? ?["']?(\w+)["']?\n.*\n\1\s*""")


def respelled(tool: Tool, given: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The arguments under our names, and those that mean nothing here. An MCP server judges its own."""
    if tool.name.startswith("mcp__"):
        return given, []
    properties = tool.spec.parameters.get("properties", {})
    given = {name: value for name, value in given.items() if value is not None}
    if tool.name == "task":
        return _tasks(given, properties["tasks"]["items"]["properties"])
    arguments = _renamed(given, [*properties, *tool.unlisted])
    {"bash": _bash, "read_file": _read_file, "grep": _grep, "review": _review, "ask_user": _ask_user}.get(
        tool.name, lambda _: None
    )(arguments)
    return arguments, [name for name in arguments if name not in (*properties, *tool.unlisted, *_REMARKS)]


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
        arguments["command"] = (
            words[2] if re.fullmatch(r"(\S*/)?(ba|z)?sh -l?c", " ".join(words[:-1])) else shlex.join(words)
        )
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


def _read_file(arguments: dict[str, Any]) -> None:
    match arguments.get("view_range"):
        case [int(first), int(last)]:
            del arguments["view_range"]
            arguments |= {"offset": first, "end_line": last}
    arguments |= {"end_line": arguments.pop("line_end")} if "line_end" in arguments else {}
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
    if (kind := str(arguments.get("type"))) in _TYPES and "glob" not in arguments:  # any other is reported
        arguments["glob"] = f"*.{_TYPES[kind]}"
        del arguments["type"]


def _review(arguments: dict[str, Any]) -> None:
    if arguments.get("decision") in ("approve", "approved", "accepted"):
        arguments["decision"] = "accept"


def _ask_user(arguments: dict[str, Any]) -> None:
    match arguments.get("questions"):
        case [dict(only)]:
            del arguments["questions"]
            arguments |= {name: value for name, value in only.items() if name in ("question", "options")}
    if isinstance(options := arguments.get("options"), list):
        arguments["options"] = [each.get("label") if isinstance(each, dict) else each for each in options]


def usual_call(name: str, arguments: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Codex's models call the shell by other names, and send it their patches."""
    if name not in ("bash", "shell", "shell_command", "exec_command"):
        return name, arguments
    command = arguments.get("command", arguments.get("cmd"))
    text = str(command[-1]) if isinstance(command, list) and command else str(command)
    is_patch = (
        command[0] == "apply_patch" if isinstance(command, list) and len(command) == 2 else _PATCH.fullmatch(text)
    )
    is_here = arguments.get("workdir", ".") == "."
    return ("apply_patch", {"input": text}) if is_patch and is_here else ("bash", arguments)

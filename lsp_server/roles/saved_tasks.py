"""Prompts that a team has saved: Claude Code's commands and Copilot's prompt files. Every call may block."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from attrs import frozen

from lsp_server.config.disk import Disk
from lsp_server.config.faults import Fault, Unreadable
from lsp_server.config.folders import UserDirs
from lsp_server.config.loader import Loaded
from lsp_server.config.settings import Source
from lsp_server.roles.claude import permission_of
from lsp_server.roles.copilot import copilot_tools
from lsp_server.roles.discovery import is_documentation
from lsp_server.roles.header import optional_header
from lsp_server.roles.reading import first_line

_KEYS = ("name", "description", "argument-hint", "agent", "mode", "model", "tools", "allowed-tools")
_PLACEHOLDER = re.compile(
    r"(?P<escape>(?<!\\)\\\$(?=\d|ARGUMENTS))"
    r"|\$ARGUMENTS(?:\[(?P<index>\d{1,3})\])?|\$(?P<number>\d)(?!\d|[.,]\d)|\$\{input:(?P<input>[^:}]+)[^}]*\}"
)
_AWK = re.compile(r"""\b[gmn]?awk(?:[ \t]+(?:-|\w+=)(?:[^\s'"]|'[^'\n]*'|"[^"\n]*")*+)*+[ \t]+'[^']*'""")
_COMMAND = re.compile(r"(?<!\S)!`([^`\n]+)`")
_WORD = re.compile(r""""([^"]*)"|'([^']*)'|(\S+)""")


@frozen
class SavedTask:
    name: str
    description: str
    hint: str | None  # what to type after its name
    text: str
    source: str
    role: str | None = None
    only_reads: bool = False

    def prompt(self, arguments: str) -> str:
        """A command in it is left to the agent, and so to the sandbox and the rules."""
        words = ["".join(groups) for groups in _WORD.findall(arguments)]
        text = _COMMAND.sub(r"(run `\1` to see)", self.text)
        programs = [range(*found.span()) for found in _AWK.finditer(text)]

        def is_literal(found: re.Match[str]) -> bool:
            return bool(found["escape"] or (found["number"] and any(found.start() in each for each in programs)))

        places = [found for found in _PLACEHOLDER.finditer(text) if not is_literal(found)]
        inputs = list(dict.fromkeys(found["input"] for found in places if found["input"]))
        first = 0 if any(found["number"] == "0" for found in places) else 1  # Claude Code has counted in both ways
        unused = set(range(len(words)))

        def filled(found: re.Match[str]) -> str:
            place = int(found["index"]) if found["index"] else int(found["number"]) - first if found["number"] else None
            place = inputs.index(found["input"]) if found["input"] and (len(inputs) > 1 or not words) else place
            if is_literal(found) or not (place is None or 0 <= place < len(words)):
                return found[0].removeprefix("\\")
            unused.difference_update(range(len(words)) if place is None else [place])
            return arguments if place is None else words[place]

        text = _PLACEHOLDER.sub(filled, text)
        return f"{text}\n\nARGUMENTS: {arguments}" if unused else text


def find_tasks(
    disk: Disk, dirs: UserDirs, loaded: Loaded, faults: list[tuple[str, list[Fault]]]
) -> dict[str, SavedTask]:
    """The nearest of a name wins."""
    tasks = {}
    for source, folder in _folders(dirs, loaded.folders):
        paths: list[Path] = []
        with suppress(Unreadable):
            paths = [] if source in loaded.settings.ignored_sources else disk.find(folder, ".md", deep=True)
        for path in paths:
            is_markdown = os.path.realpath(path).lower().endswith(".md")  # a link could lead to any file of the user's
            if is_markdown and not is_documentation(path):
                try:
                    task = _read(path, folder, disk.read(path) or "")
                    tasks[task.name] = task
                except Unreadable as error:
                    faults.append((str(path), [error.fault]))
    return dict(sorted(tasks.items()))


def _folders(dirs: UserDirs, project: Sequence[Path]) -> Iterator[tuple[Source, Path]]:
    yield "claude_commands", dirs.claude / "commands"
    for folder in project:
        yield "copilot_prompts", folder / ".github/prompts"
        yield "claude_commands", folder / ".claude/commands"


def _read(path: Path, folder: Path, text: str) -> SavedTask:
    header = optional_header(text, _KEYS)
    name = re.sub(r"\s", "-", ":".join(path.relative_to(folder).with_suffix("").parts).removesuffix(".prompt"))
    description, hint = (header.fields[key].prose() if key in header.fields else None for key in _KEYS[1:3])
    role = header.word("agent") or header.word("mode")
    tools = copilot_tools(header) if folder.name == "prompts" else None
    only_reads = (role or "").lower() in ("ask", "plan", "explore") or permission_of(tools, frozenset()) == "explore"
    return SavedTask(name, description or first_line(header.body), hint, header.body, str(path), role, only_reads)

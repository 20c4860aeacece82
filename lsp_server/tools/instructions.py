"""Decides which instructions an agent is given, and when. Each text is given once. Every call may block."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from attrs import frozen

from lsp_server.config.settings import Settings
from lsp_server.drafts.view import View, folders_of, relative
from lsp_server.protocol import limits
from lsp_server.protocol.visible import one_line
from lsp_server.tools.instruction_files import Instruction, InstructionFiles

_MOST_LISTED = 30
_CUT = "\n[Cut here. Read the file for the rest.]"


@frozen
class Given:
    instruction: Instruction
    name: str
    text: str
    is_cut: bool

    @property
    def section(self) -> str:
        return f"# Instructions from {self.name}\n\n{self.text}{_CUT if self.is_cut else ''}"


class Instructions:
    def __init__(self, view: View, settings: Settings, environ: Mapping[str, str]) -> None:
        self._view, self._settings = view, settings
        self._files = InstructionFiles(view, settings, environ)
        found = list(self._files.at_start())
        self.problems = self._files.problems
        self.on_demand = [each for each in found if each.description is not None]
        self.by_path = [each for each in found if each.globs]
        self.given = self._fitted(each for each in found if not each.globs and each.description is None)
        self._in_folders: dict[str, list[Instruction]] = {}

    @property
    def prompt(self) -> str:
        sections = [each.section for each in self.given]
        sections += ["Where these instructions disagree, the later file wins."] if len(sections) > 1 else []
        described = [each for each in self.on_demand if each.description][:_MOST_LISTED]
        if lines := [f"- {self.name_of(each.path)}: {one_line(each.description or '', 200)}" for each in described]:
            sections.append("\n".join(["Read one of these first if it fits your task:", *lines]))
        return "\n\n".join(sections)

    def name_of(self, path: Path) -> str:
        return relative(self._view, path) or str(path)

    def for_paths(self, paths: Iterable[str], is_known: Callable[[str], bool] = lambda _: False) -> list[Given]:
        """Those of the subfolders on the way to these files or folders, and those whose patterns match."""
        found: list[Instruction] = []
        for path in paths:
            conditional, whole = list(self.by_path), (self._view.root / path).as_posix()
            is_file = os.path.isfile(whole)  # noqa: PTH113 (it never raises)
            for folder in folders_of(path if is_file else f"{path}/") if path else ():
                if folder not in self._in_folders:
                    self._in_folders[folder] = list(self._files.of_folder(self._view.root / folder))
                conditional += self._in_folders[folder]
            applying = (each for each in conditional if each.description is None and re.match(each.pattern, whole))
            found += [each for each in applying if each.path != self._view.root / path]
        at_start = {each.instruction.text for each in self.given}
        return self._fitted(
            each for each in dict.fromkeys(found) if each.text not in at_start and not is_known(each.text)
        )

    def _fitted(self, instructions: Iterable[Instruction]) -> list[Given]:
        """AGENTS.md has the room that Codex gives it, and the other tools' files as much again."""
        most = min(self._settings.project_doc_max_bytes, limits.CONFIG_FILE_BYTES)
        room, given = {True: most, False: max(most, limits.INSTRUCTIONS_BYTES)}, dict[str, Given]()
        for each in instructions:
            if each.text not in given:
                data, left = each.text.encode(), room[each.is_agents_md]
                given[each.text] = Given(
                    each, self.name_of(each.path), data[:left].decode(errors="ignore"), len(data) > left
                )
                room[each.is_agents_md] = max(left - len(data), 0)
        return list(given.values())

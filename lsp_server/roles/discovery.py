"""Finds the role files of a workspace folder, in rising order of precedence."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from attrs import Factory, define, frozen

from lsp_server.config.disk import Disk
from lsp_server.config.faults import Fault, Unreadable
from lsp_server.config.folders import expand
from lsp_server.config.layer import Layer
from lsp_server.config.loader import PROJECT_CONFIG_FOLDERS, Configuration, Loaded
from lsp_server.config.naming import Doubt
from lsp_server.config.schema import check_value
from lsp_server.config.spelling import near_word
from lsp_server.config.typos import meaning_of
from lsp_server.roles.atomcode import read_atomcode_role
from lsp_server.roles.claude import read_claude_role
from lsp_server.roles.codex import Declaration, read_codex_role
from lsp_server.roles.copilot import read_copilot_role
from lsp_server.roles.opencode import read_opencode_role
from lsp_server.roles.reading import Reading

Format = Literal["codex", "atomcode", "claude", "copilot", "opencode"]
SUFFIXES: dict[Format, str] = {
    "codex": ".toml",
    "atomcode": ".md",
    "claude": ".md",
    "copilot": ".md",
    "opencode": ".md",
}


@frozen
class RoleFile:
    path: Path
    format: Format
    in_project: bool
    declared: Declaration | None = None
    place: Path | None = None  # the `.codex` or like folder that it belongs to
    has_text: bool = True  # False for a declaration without a `config_file`

    @property
    def only_describes(self) -> bool:
        return self.declared is not None and self.declared.table.keys() <= {"description", "nickname_candidates"}

    def read(self, text: str, home: Path, loaded: Loaded) -> Reading:
        if self.format == "codex":
            return read_codex_role(self.path, text, home, self.in_project, self.declared)
        if self.format == "atomcode":
            return read_atomcode_role(self.path, text)
        if self.format == "copilot":
            return read_copilot_role(self.path, text)
        if self.format == "opencode":
            return read_opencode_role(self.path, text, home, loaded, self.in_project)
        return read_claude_role(self.path, text, home, self.in_project)


def is_documentation(path: Path) -> bool:
    return path.name.lower() in ("readme.md", "agents.md", "claude.md")


@define
class Discovery:
    configuration: Configuration
    loaded: Loaded
    disk: Disk
    faults: list[tuple[str, list[Fault]]] = Factory(list)
    lost: list[tuple[str, Doubt]] = Factory(list)  # by role: declarations that lead to no file

    def files(self) -> Iterator[RoleFile]:
        dirs = self.configuration.dirs
        ignored = self.loaded.settings.ignored_sources
        for place in [] if "opencode_roles" in ignored else [dirs.opencode, *self._in_project(".opencode")]:
            yield from (*self._listed(place, "opencode", "agent"), *self._listed(place, "opencode"))
        for place in [] if "copilot_roles" in ignored else self._in_project(".github"):
            yield from self._listed(place, "copilot")
        for place in [] if "claude_roles" in ignored else [dirs.claude, *self._in_project(".claude")]:
            yield from self._listed(place, "claude")
        for place in [*self._in_project(".atomcode"), dirs.atomcode]:
            yield from self._listed(place, "atomcode")
        layers = {Path(layer.source).parent: layer for layer in self.loaded.layers}
        for place in [dirs.codex, dirs.config, *self._in_project(*PROJECT_CONFIG_FOLDERS)]:
            faults: list[Fault] = []
            declared = list(self.declared(layers[place], faults))
            self.faults.append((layers[place].source, faults))
            paths = {os.path.realpath(file.path) for file in declared}
            yield from (file for file in self._listed(place, "codex") if os.path.realpath(file.path) not in paths)
            yield from declared

    def declared(self, layer: Layer, faults: list[Fault]) -> Iterator[RoleFile]:
        config = Path(layer.source)
        for name, table in layer.declared_roles.items():
            count = len(faults)
            description = check_value(table.get("description"), str, ("agents", name, "description"), faults)
            target = check_value(table.get("config_file"), str, ("agents", name, "config_file"), faults)
            if len(faults) > count:
                self._lose(layer, name, faults[-1])
                continue
            declaration = Declaration(name, table)
            if target:
                # Many configs give the path from the project's root, though Codex starts at the config's folder.
                bases = (config.parent, config.parent.parent)
                paths = (expand(target, self.configuration.dirs.user, base) for base in bases)
                if path := next(filter(self.disk.exists, paths), None):
                    yield RoleFile(path, "codex", layer.in_project, declaration, config.parent)
                else:
                    faults.append(Fault(("agents", name, "config_file"), f"there is no file {target!r:.200}"))
                    self._lose(layer, name, faults[-1])
            elif slip := next((key for key in table if key != "config_file" and near_word(key, ["config_file"])), None):
                faults.append(Fault(("agents", name, slip), "unknown key; did you mean config_file?"))
                self._lose(layer, name, faults[-1])
            elif description:
                yield RoleFile(config, "codex", layer.in_project, declaration, has_text=False)
            else:
                faults.append(Fault(("agents", name), "needs a description or a config_file"))
                if any(map(meaning_of, table)):
                    self._lose(layer, name, faults[-1])

    def _lose(self, layer: Layer, name: str, fault: Fault) -> None:
        self.lost.append((name.casefold(), Doubt(layer.source, str(fault), spares_own=True)))

    def _in_project(self, *names: str) -> list[Path]:
        places = (folder / name for folder in self.loaded.folders for name in names)
        return [place for place in places if not self.configuration.is_personal(place)]

    def _listed(self, place: Path, kind: Format, name: str = "agents") -> list[RoleFile]:
        try:
            paths = self.disk.find(place / name, SUFFIXES[kind], deep=kind not in ("atomcode", "copilot"))
        except Unreadable as error:
            self.faults.append((str(place / name), [error.fault]))
            return []
        in_project = not self.configuration.is_personal(place)
        return [RoleFile(path, kind, in_project, place=place) for path in paths if not is_documentation(path)]

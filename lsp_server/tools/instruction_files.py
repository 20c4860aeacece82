"""Finds the instructions that a project and its user keep for coding agents, in any tool's files. Calls may block."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from attrs import evolve, frozen

from lsp_server.config.disk import Disk
from lsp_server.config.faults import Unreadable
from lsp_server.config.folders import UserDirs, expand
from lsp_server.config.loader import project_folders
from lsp_server.config.rules import path_pattern, restriction
from lsp_server.config.settings import Settings, Source
from lsp_server.drafts.secrets import is_guarded
from lsp_server.drafts.view import View, relative, resolve
from lsp_server.roles.discovery import is_documentation
from lsp_server.roles.header import Header, optional_header
from lsp_server.tools.files.access import ResolvedPath
from lsp_server.tools.files.content import as_shown, content_of

_CODE = re.compile(r"(?ms)^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)|`[^`\n]*`")
_IMPORT = re.compile(r"(?<![^\s(*])@((?:\\ |[^\s)*])+)")
_IMPORT_DEPTH = 5
_MOST_GLOBS = 200
_GLOB = re.compile(r"""(?:\{[^{}]*\}|[^\n,"'])+""")
_EVERYTHING = {"**", "**/*", "*"}
_KEYS = ("description", "paths", "applyTo", "globs", "alwaysApply", "name", "excludeAgent")


@frozen
class Instruction:
    path: Path
    text: str
    globs: tuple[str, ...] = ()  # it arrives once the agent works on a file that matches
    pattern: str = ""
    description: str | None = None  # of one that is only listed, for the agent to read if it fits
    is_agents_md: bool = False  # so `project_doc_max_bytes` counts it


def may_quote(real: Path, project: Path, environ: Mapping[str, str]) -> bool:
    """Whether a file may enter a prompt unasked. A cloned project can hold a link to any file of the user's."""
    in_project = real.is_relative_to(project) and ".git" not in real.relative_to(project).parts
    return (in_project or real.suffix.lower() == ".md") and not is_guarded(str(real), environ)


class InstructionFiles:
    def __init__(self, view: View, settings: Settings, environ: Mapping[str, str]) -> None:
        self.problems: list[tuple[Path, str]] = []
        self._view, self._settings, self._environ = view, settings, environ
        self._dirs, self._folders = UserDirs.of(environ), project_folders(Disk(), view.root)

    def at_start(self) -> Iterator[Instruction]:
        """The personal ones, then those of each folder from the project's root down."""
        dirs = self._dirs
        yield from self._agents_md(dirs.codex)
        if self._reads("claude_instructions"):
            yield from self._imported(dirs.claude / "CLAUDE.md", is_personal=True)
            yield from self._listed(dirs.claude / "rules", ".md", self._view.root)
        for folder in self._folders:
            yield from self.of_folder(folder)
            if self._reads("claude_instructions"):
                yield from self._imported(folder / ".claude/CLAUDE.md")
                yield from self._listed(folder / ".claude/rules", ".md", folder)
            if self._reads("copilot_instructions"):
                yield from self._plain(folder / ".github/copilot-instructions.md")
                yield from self._listed(folder / ".github/instructions", ".md", folder)
            if self._reads("cursor_rules"):
                yield from self._plain(folder / ".cursorrules")

    def of_folder(self, folder: Path) -> Iterator[Instruction]:
        yield from self._agents_md(folder)
        for name in ("CLAUDE.md", "CLAUDE.local.md") if self._reads("claude_instructions") else ():
            yield from self._imported(folder / name)
        for suffix in (".mdc", ".md") if self._reads("cursor_rules") else ():
            yield from self._listed(folder / ".cursor/rules", suffix, folder)

    def _reads(self, source: Source) -> bool:
        return source not in self._settings.ignored_sources

    def _agents_md(self, folder: Path) -> list[Instruction]:
        fallbacks = (name for name in self._settings.project_doc_fallback_filenames if Path(name).name == name)
        names = ("AGENTS.override.md", "AGENTS.md", *(() if folder == self._dirs.codex else fallbacks))
        found = next(filter(None, (self._plain(folder / name) for name in names)), [])
        return [evolve(each, is_agents_md=True) for each in found if self._settings.project_doc_max_bytes]

    def _plain(self, path: Path) -> list[Instruction]:
        return [Instruction(path, text)] if (text := self._text(path)) else []

    def _imported(self, path: Path, *, is_personal: bool = False) -> Iterator[Instruction]:
        if text := self._text(path, is_personal=is_personal):
            yield from self._with_imports(Instruction(path, text), is_personal=is_personal)

    def _with_imports(self, first: Instruction, *, is_personal: bool) -> Iterator[Instruction]:
        """The file, and then those that it names with `@`, which hold where it does."""
        ahead, seen = [(first, 0)], {first.path}
        for current, depth in ahead:
            yield current
            for written in _IMPORT.findall(_CODE.sub("", current.text)) if depth < _IMPORT_DEPTH else ():
                name = written.replace("\\ ", " ").partition("#")[0].rstrip(".,;:!?")
                target = Path(os.path.realpath(expand(name.replace("\0", ""), self._dirs.user, current.path.parent)))
                if target in seen or not os.path.isfile(target):  # noqa: PTH113 (it never raises)
                    continue
                seen.add(target)
                if not (is_personal or target.is_relative_to(self._folders[0])):
                    why = f"its import of {name} is left out: it lies outside the project"
                    self.problems.append((current.path, why))
                elif text := self._text(target, is_personal=is_personal):
                    ahead.append((evolve(first, path=target, text=text), depth + 1))

    def _listed(self, folder: Path, suffix: str, base: Path) -> Iterator[Instruction]:
        try:
            paths = Disk().find(folder, suffix, deep=True)
        except Unreadable as error:
            self.problems.append((folder, str(error)))
            return
        is_claudes, is_personal = folder.parent.name not in (".github", ".cursor"), folder.parent == self._dirs.claude
        for path in (path for path in paths if not is_documentation(path)):
            try:
                header = optional_header(self._text(path), _KEYS)
            except Unreadable as error:
                self.problems.append((path, f"line {(error.fault.line or 0) + 1}: {error}"))
                continue
            if header.body:
                found = _conditional(path, header, base, is_claudes=is_claudes)
                yield from self._with_imports(found, is_personal=is_personal) if is_claudes else [found]

    def _text(self, path: Path, *, is_personal: bool = False) -> str:
        inside = relative(self._view, path)
        if inside is None and not os.path.lexists(path):
            return ""
        try:
            real = resolve(self._view, inside or str(path))
            if not (content := content_of(self._view, ResolvedPath(real, relative(self._view, real)))):
                return ""
        except OSError as error:
            self.problems.append((path, f"it cannot be read: {error.strerror}"))
            return ""
        is_open = (
            not is_guarded(str(real), self._environ)
            if is_personal
            else may_quote(real, self._folders[0], self._environ)
        )
        # A rule that keeps agents to the project is not about the user's own instructions.
        in_project = real.is_relative_to(self._folders[0])
        rules = (rule for rule in self._settings.rules if in_project or not rule.is_of_whole_disk)
        if not is_open or restriction(rules, "read", real.as_posix()):
            self.problems.append(
                (path, "it is left out: it is a secret or restricted file, or a link out of the project")
            )
        elif not content.file.is_text:
            self.problems.append((path, "it is not UTF-8 text; save it as UTF-8"))
        else:
            return as_shown(content.file.text).strip()
        return ""


def _globs(header: Header) -> tuple[str, ...]:
    """A space belongs to a name, unless it stands between two patterns."""
    if not (field := next((header.fields[key] for key in ("paths", "applyTo", "globs") if key in header.fields), None)):
        return ()
    written = re.sub(r"(?m)(^|\s)#.*|^\s*- |^\[|\]\s*\Z", "\n", "\n".join([field.first, *field.more]).strip())
    globs: list[str] = []
    for item in map(str.strip, _GLOB.findall(written)):
        pieces = re.findall(r"(?:\{[^{}]*\}|\S)+", item)
        globs += pieces if all("*" in piece for piece in pieces) else [item]
    return tuple(glob for glob in globs if glob not in ("[", "]", "null", "|", ">"))[:_MOST_GLOBS]


def _conditional(path: Path, header: Header, base: Path, *, is_claudes: bool) -> Instruction:
    """Without patterns, one of Claude Code's always holds, and one of Copilot's or Cursor's is read on demand."""
    globs = _globs(header)
    is_everywhere = _EVERYTHING.intersection(globs) and not any(glob.startswith("!") for glob in globs)
    if (header.word("alwaysApply") or "").lower() == "true" or is_everywhere or (is_claudes and not globs):
        return Instruction(path, header.body)
    if globs:
        pattern = "" if all(glob.startswith("!") for glob in globs) else "(?!)"
        for glob in globs:  # the last that matches decides
            bare = glob.removeprefix("!")
            own = path_pattern(base, bare if "/" in bare else f"**/{bare}").pattern
            pattern = f"{own}|{pattern}" if bare == glob else f"(?!{own})(?:{pattern})"
        return Instruction(path, header.body, globs, pattern)
    description = header.fields["description"].prose() if "description" in header.fields else ""
    return Instruction(path, header.body, description=description)

"""Diagnostics, completion and hover for an open role or config file."""

import json
import re
from pathlib import Path

from attrs import frozen

from lsp_server.config.disk import Disk, as_saved
from lsp_server.config.faults import Fault, Key, Unreadable
from lsp_server.config.loader import CONFIG_NAME, PROJECT_CONFIG_FOLDERS
from lsp_server.config.spelling import fold
from lsp_server.roles.catalog import Roles, admit_role
from lsp_server.roles.discovery import SUFFIXES, Discovery, Format, RoleFile, is_documentation
from lsp_server.roles.header import header_span
from lsp_server.roles.outline import Line, Locator, outline, split_key
from lsp_server.roles.vocabulary import ANY_NAME, TOML_KINDS, Kind, Term, choices_for, find_term, terms

_FORMATS: dict[str, Format] = {
    ".atomcode": "atomcode",
    ".claude": "claude",
    ".github": "copilot",
    ".opencode": "opencode",
}
_FORMATS |= dict.fromkeys(PROJECT_CONFIG_FOLDERS, "codex")
_FOREIGN = re.compile(
    r"/(\.mcp\.json|\.vscode/mcp\.json|\.claude/settings(\.local)?\.json|\.codex/rules/[^/]+\.rules)$"
)
_MOST_FINDINGS = 200


@frozen
class RoleProblem:
    line: int  # from 0
    message: str
    is_error: bool


@frozen
class Suggestion:
    label: str
    insert: str  # replaces the word being typed
    doc: str


@frozen
class _Subject:
    kind: Kind
    folder: Path  # whose settings and trust apply
    place: Path  # the `.codex` or like folder

    @property
    def is_toml(self) -> bool:
        return self.kind in TOML_KINDS


class Assist:
    def __init__(self, roles: Roles) -> None:
        self._roles = roles
        self._configuration = roles.configuration

    def covers(self, path: Path) -> bool:
        return self._subject(path) is not None

    def diagnose(self, path: Path, text: str) -> list[RoleProblem]:
        if (subject := self._subject(path)) is None:
            return []
        try:
            text = as_saved(text)
        except Unreadable as error:
            return [RoleProblem(0, str(error), is_error=True)]
        if subject.kind == "foreign":
            path = (
                subject.folder.resolve() / path.relative_to(subject.folder)
                if path.is_relative_to(subject.folder)
                else path
            )
            layers = self._configuration.preview(subject.folder, {path: text}).layers
            faults = [fault for layer in layers if layer.source == str(path) for fault in layer.faults]
        elif subject.kind == "config" or subject.kind == "atomcode_config":
            faults = self._config_faults(subject, text)
        else:
            faults = self._role_faults(subject, subject.kind, path, text)
        locator = Locator(text if subject.is_toml and faults else "")
        findings = {
            RoleProblem(
                locator.line_of(fault.key) if fault.line is None else fault.line, str(fault), fault.severity == "error"
            )
            for fault in faults[:_MOST_FINDINGS]
        }
        return sorted(findings, key=lambda finding: (finding.line, finding.message))

    def complete(self, path: Path, text: str, line: int, column: int) -> list[Suggestion]:
        subject = self._subject(path)
        if subject is None or (found := _lines(subject, text, line)) is None:
            return []
        source, lines = found
        before, here = source[:column], lines[line]
        if here.in_value or "#" in before:
            return []
        if ("=" if subject.is_toml else ":") in before or before.lstrip().startswith("-"):
            return self._values(subject, here.key or (), before, source[column:])
        if subject.is_toml and before.lstrip().startswith("["):
            return _keys(subject, split_key(before.rpartition(".")[0]), taken=set(), suffix=None)
        taken = {_folded(each.key) for number, each in enumerate(lines) if each.key and number != line}
        suffix = "" if here.key else " = " if subject.is_toml else ": "
        return _keys(subject, (*here.table, *split_key(before.rpartition(".")[0])), taken, suffix)

    def hover(self, path: Path, text: str, line: int, column: int) -> str | None:
        subject = self._subject(path)
        if subject is None or (found := _lines(subject, text, line)) is None:
            return None
        source, lines = found
        key = lines[line].key or ()
        term = find_term(subject.kind, key) or (find_term(subject.kind, key[:-1]) if key else None)
        return _explained(term) if term and "#" not in source[:column] else None

    def _subject(self, path: Path) -> _Subject | None:
        dirs = self._configuration.dirs
        personal: dict[Path, Format] = {dirs.codex: "codex", dirs.config: "codex"}
        personal |= {dirs.atomcode: "atomcode", dirs.claude: "claude", dirs.opencode: "opencode"}
        if found := _FOREIGN.search(path.as_posix()):
            return _Subject("foreign", Path(path.as_posix()[: found.start()] or "/"), path.parent)
        for place in path.parents:
            if (kind := personal.get(place) or _FORMATS.get(place.name)) is None:
                continue
            folder, parts = dirs.user if place in personal else place.parent, path.relative_to(place).parts
            if parts == (CONFIG_NAME,) and (kind == "codex" or place == dirs.atomcode):
                return _Subject("config" if kind == "codex" else "atomcode_config", folder, place)
            in_folder = parts[0] == "agents" or (kind, parts[0]) == ("opencode", "agent")
            listed = (
                in_folder and (kind not in ("atomcode", "copilot") or len(parts) == 2) and not is_documentation(path)
            )
            if listed and path.suffix.lower() == SUFFIXES[kind]:
                return _Subject(kind, folder, place)
        known = self._roles.known_file(path)  # a `config_file` may be anywhere
        return _Subject("codex", known[0], path.parent) if known else None

    def _resolved(self, subject: _Subject) -> Path:
        """The place, as the loader spells it."""
        in_folder = subject.place.parent == subject.folder and not self._configuration.is_personal(subject.place)
        return subject.folder.resolve() / subject.place.name if in_folder else subject.place

    def _config_faults(self, subject: _Subject, text: str) -> list[Fault]:
        path = self._resolved(subject) / CONFIG_NAME
        loaded = self._configuration.preview(subject.folder, {path: text})
        faults: list[Fault] = []
        for layer in loaded.layers:
            if layer.source == str(path):
                faults += layer.faults
                list(Discovery(self._configuration, loaded, Disk()).declared(layer, faults))
        return faults

    def _role_faults(self, subject: _Subject, kind: Format, path: Path, text: str) -> list[Fault]:
        catalog = self._roles.load(subject.folder)
        path = self._resolved(subject) / path.relative_to(subject.place)
        new = RoleFile(path, kind, in_project=not self._configuration.is_personal(subject.place))
        file = next((file for file in reversed(catalog.files) if file.path == path), new)
        reading = file.read(text, self._configuration.dirs.user, catalog.loaded)
        admit_role(reading, file, catalog.loaded)
        return reading.faults

    def _values(self, subject: _Subject, key: Key, before: str, after: str) -> list[Suggestion]:
        if (term := find_term(subject.kind, key)) is None:
            return []
        suggestions = []
        for choice in choices_for(term, self._configuration.load(subject.folder).settings):
            written = json.dumps(choice, ensure_ascii=False)
            label = choice if isinstance(choice, str) else written
            if not subject.is_toml:
                written = (" " if before.endswith(":") else "") + label
            elif quote := re.search(r"""["']""", before.partition("=")[2]):
                written = label + (quote[0] if quote[0] not in after else "")
            suggestions.append(Suggestion(label, written, term.doc))
        return suggestions


def _lines(subject: _Subject, text: str, line: int) -> tuple[str, list[Line]] | None:
    """That line's text, and the outline. None outside a Markdown file's header."""
    try:
        text = as_saved(text)
    except Unreadable:
        return None
    sources = text.split("\n")
    if subject.is_toml:
        return (sources[line], outline(text)) if 0 <= line < len(sources) else None
    start, end = header_span(sources) or (0, 0)
    header = range(start + 1, len(sources) if end is None else end)
    if line not in header:
        return None
    lines = [Line(())] * header.start
    for source in sources[header.start : header.stop]:
        if source.lstrip().startswith("-"):
            lines.append(Line((), lines[-1].key))
        else:
            name, colon, _ = source.partition(":")
            lines.append(Line((), (name.strip(),) if colon else None, in_value=source[:1].isspace()))
    return sources[line], lines


def _folded(key: Key) -> tuple[str | int, ...]:
    return tuple(fold(part) if isinstance(part, str) else part for part in key)


def _keys(subject: _Subject, table: Key, taken: set[Key], suffix: str | None) -> list[Suggestion]:
    """Without a suffix, only the keys that can head a table."""
    depth = sum(isinstance(part, str) for part in table)
    below = [term for term in terms(subject.kind) if len(term.key) > depth and term.starts_with(table)]
    tables = {term.key[depth] for term in below if len(term.key) > depth + 1}
    return [
        Suggestion(name, name if name in tables else name + (suffix or ""), term.doc)
        for term in below
        if len(term.key) == depth + 1 and (name := term.key[-1]) != ANY_NAME
        if name in tables or (suffix is not None and _folded((*table, name)) not in taken)
    ]


def _explained(term: Term) -> str:
    parts = [f"**`{'.'.join(term.key).replace(ANY_NAME, '<id>')}`**", term.doc]
    if term.choices and isinstance(term.choices[0], str):
        parts.append("Values: " + ", ".join(f"`{choice}`" for choice in term.choices))
    if term.default is not None:
        parts.append(f"Default: `{json.dumps(term.default)}`")
    return "\n\n".join(parts)

"""Skills: folders with a SKILL.md. The prompt lists them, and an agent reads one when it needs it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from attrs import evolve, frozen

from lsp_server.config.disk import Disk
from lsp_server.config.faults import Unreadable
from lsp_server.config.folders import UserDirs
from lsp_server.config.loader import project_folders
from lsp_server.config.settings import Settings, SkillSwitch, Source
from lsp_server.protocol.text import readable
from lsp_server.protocol.visible import one_line
from lsp_server.roles.header import read_header
from lsp_server.tools.instruction_files import may_quote

_KEYS = (
    "name",
    "description",
    "license",
    "compatibility",
    "metadata",
    "allowed-tools",
    "version",
    "model",
    "tags",
    "disable-model-invocation",
)
_FOLDERS: dict[str, Source | None] = {
    ".agents": None,
    ".codex": None,
    ".claude": "claude_skills",
    ".github": "copilot_skills",
}
_PROMPT_CHARACTERS = 8000
_INTRODUCTION = (
    "# Skills\n\nWhen the task names one of these skills or fits its description, read its file first and follow it."
    " Paths in a skill start at its own folder."
)


@frozen
class Skill:
    name: str
    description: str
    path: str  # for read_file: relative to the workspace folder if it lies there
    real: Path
    text: str
    source: Source | None = None
    is_listed: bool = True  # else only a role that names it gets it


_known: dict[tuple[Path, UserDirs], tuple[Disk, list[Skill]]] = {}


def find_skills(root: Path, settings: Settings, environ: Mapping[str, str]) -> list[Skill]:
    """The enabled ones, nearest first; the nearest of a name wins. May block."""
    dirs = UserDirs.of(environ)
    disk, skills = _known.get((root, dirs), (None, []))
    if disk is None or not disk.unchanged():
        disk = Disk()
        skills = list(_discover(disk, root, dirs, environ))
        _known[root, dirs] = disk, skills
    switches = [(switch, switch.path and os.path.realpath(switch.path)) for switch in settings.skills.config]
    by_name: dict[str, Skill] = {}
    for skill in skills:
        if _is_enabled(skill, switches) and skill.source not in settings.ignored_sources:
            by_name.setdefault(skill.name, skill)
    return list(by_name.values())


def preloaded(skills: Sequence[Skill], names: Sequence[str]) -> list[Skill]:
    return [
        skill for name in names for skill in skills if name.rpartition(":")[2] in (skill.name, skill.real.parent.name)
    ]


def skills_prompt(skills: Sequence[Skill]) -> str:
    """With many skills, descriptions get shorter before any skill is left out."""
    if not (skills := [skill for skill in skills if skill.is_listed]):
        return ""
    room = _PROMPT_CHARACTERS - len(_INTRODUCTION) - 50
    bare = sum(len(skill.name) + len(skill.path) + 8 for skill in skills)
    width = min(max((room - bare) // len(skills), 40), 1024)
    lines = [_INTRODUCTION]
    for count, skill in enumerate(skills):
        line = f"- {skill.name} ({skill.path}): {one_line(skill.description, width)}"
        if (room := room - len(line) - 1) < 0:
            lines.append(f"[{len(skills) - count} more are not listed.]")
            break
        lines.append(line)
    return readable("\n".join(lines))


def _is_enabled(skill: Skill, switches: list[tuple[SkillSwitch, str | None]]) -> bool:
    """The last switch that names the skill, its file or its folder decides."""
    for switch, path in reversed(switches):
        if switch.name == skill.name or path in (str(skill.real), str(skill.real.parent)):
            return switch.enabled
    return True


def _discover(disk: Disk, root: Path, dirs: UserDirs, environ: Mapping[str, str]) -> Iterator[Skill]:
    project = project_folders(disk, root)
    folders = {folder / name: source for folder in reversed(project) for name, source in _FOLDERS.items()}
    for folder, source in (
        folders | {dirs.user / ".agents": None, dirs.codex: None, dirs.claude: _FOLDERS[".claude"]}
    ).items():
        try:
            paths = [path for path in disk.find(folder / "skills", ".md", deep=True) if path.stem.upper() == "SKILL"]
        except Unreadable:
            continue
        for path in paths:
            real = Path(os.path.realpath(path))
            if may_quote(real, project[0], environ) and (skill := _read(disk, path, real, root)):
                yield evolve(skill, source=source)


def _read(disk: Disk, path: Path, real: Path, root: Path) -> Skill | None:
    try:
        header = read_header(disk.read(path) or "", _KEYS, {}, "description")
    except Unreadable:
        return None
    fields, is_listed = header.fields, header.word("disable-model-invocation") != "true"
    if not (description := "description" in fields and fields["description"].prose()):
        return None
    name = ("name" in fields and fields["name"].word()) or path.parent.name
    shown = path.relative_to(root) if path.is_relative_to(root) else path
    return Skill(one_line(name, 64), description, shown.as_posix(), real, header.body, is_listed=is_listed)

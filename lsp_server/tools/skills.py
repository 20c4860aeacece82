"""Skills: folders with a SKILL.md. The prompt lists them, and an agent reads one when it needs it."""

import os
import re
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
from lsp_server.roles.header import optional_header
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
    fault: str | None = None  # why it cannot be used


_known: dict[tuple[Path, UserDirs], tuple[Disk, list[Skill]]] = {}


def find_skills(root: Path, settings: Settings, environ: Mapping[str, str]) -> list[Skill]:
    """The enabled ones, nearest first; the nearest of a name wins. May block."""
    by_name: dict[str, Skill] = {}
    for skill in _enabled(root, settings, environ):
        if not skill.fault:
            by_name.setdefault(skill.name, skill)
    return list(by_name.values())


def broken_skills(root: Path, settings: Settings, environ: Mapping[str, str]) -> list[Skill]:
    return [skill for skill in _enabled(root, settings, environ) if skill.fault]


def _enabled(root: Path, settings: Settings, environ: Mapping[str, str]) -> list[Skill]:
    dirs = UserDirs.of(environ)
    disk, skills = _known.get((root, dirs), (None, []))
    if disk is None or not disk.unchanged():
        disk = Disk()
        skills = list(_discover(disk, root, dirs, environ))
        _known[root, dirs] = disk, skills
    switches = [(switch, switch.path and os.path.realpath(switch.path)) for switch in settings.skills.config]
    return [each for each in skills if _is_enabled(each, switches) and each.source not in settings.ignored_sources]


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
            shown = path.relative_to(root) if path.is_relative_to(root) else path
            skill = Skill(
                one_line(path.parent.name, 64), "", shown.as_posix(), Path(os.path.realpath(path)), "", source
            )
            if may_quote(skill.real, project[0], environ):
                yield _read(disk, path, skill)
            else:
                yield evolve(skill, fault="it is a secret file, or a link out of the project")


def _read(disk: Disk, path: Path, skill: Skill) -> Skill:
    try:
        header = optional_header(disk.read(path) or "", _KEYS)
    except Unreadable as error:
        return evolve(skill, fault=str(error))
    description = header.fields["description"].prose() if "description" in header.fields else ""
    if not description and skill.source == "claude_skills":  # Claude Code alone takes the first paragraph
        description = " ".join(re.split(r"\n\s*\n", header.body, maxsplit=1)[0].lstrip("#").split())
    return evolve(
        skill,
        name=one_line(header.word("name") or skill.name, 64),
        description=description,
        text=header.body,
        is_listed=header.word("disable-model-invocation") != "true",
        fault=None if description else "it has no description",
    )

"""AGENTS.md, as Codex reads it: the personal one, then one a folder from the project's root down."""

import os
from collections.abc import Mapping
from pathlib import Path

from lsp_server.config.disk import Disk
from lsp_server.config.folders import UserDirs
from lsp_server.config.loader import project_folders
from lsp_server.drafts.secrets import is_guarded
from lsp_server.drafts.view import View, relative, resolve
from lsp_server.protocol import limits
from lsp_server.tools.files.access import ResolvedPath
from lsp_server.tools.files.content import as_shown, content_of

_NAMES = ("AGENTS.override.md", "AGENTS.md")


def project_instructions(view: View, environ: Mapping[str, str]) -> str:
    """Empty if there are none. May block."""
    folders = project_folders(Disk(), view.root)
    sections, room = [], limits.INSTRUCTIONS_BYTES
    for folder in dict.fromkeys([UserDirs.of(environ).codex, *folders]):
        found = ((name, _text(view, folder / name, folders[0], environ)) for name in _NAMES)
        name, data = next(((name, text.encode()) for name, text in found if text), ("", b""))
        if not data:
            continue
        where = os.path.relpath(folder / name, view.root) if folder in folders else folder / name
        cut = "\n[Cut here. Read the file for the rest.]" if len(data) > room else ""
        sections.append(f"# Instructions from {where}\n\n{data[:room].decode(errors='ignore')}{cut}")
        room = max(room - len(data), 0)
    if len(sections) > 1:
        sections.append("Where these instructions disagree, the later file wins.")
    return "\n\n".join(sections)


def may_quote(real: Path, project: Path, environ: Mapping[str, str]) -> bool:
    """Whether a file may enter a prompt unasked. A cloned project can hold a link to any file of the user's."""
    in_project = real.is_relative_to(project) and ".git" not in real.relative_to(project).parts
    return (in_project or real.suffix.lower() == ".md") and not is_guarded(str(real), environ)


def _text(view: View, path: Path, project: Path, environ: Mapping[str, str]) -> str:
    inside = relative(view, path)
    if inside is None and not os.path.lexists(path):
        return ""
    try:
        real = resolve(view, inside or str(path))
        content = content_of(view, ResolvedPath(real, relative(view, real)))
        if content and content.file.is_text and may_quote(real, project, environ):
            return as_shown(content.file.text).strip()
    except OSError:
        pass  # as if it were not there, so that an agent can still start
    return ""

"""Which tools a project gets. Where no language server applies, they would only cost tokens."""

import os
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from lsp_server.drafts.ignore import is_ignored_by_default
from lsp_server.drafts.masks import Masker
from lsp_server.sandbox import disk
from lsp_server.tools.files.diagnostics import DIAGNOSTICS
from lsp_server.tools.language.asking import Asker, project_in
from lsp_server.tools.language.diagnostics import diagnostics_tool
from lsp_server.tools.language.pool import LanguagePool, Project
from lsp_server.tools.language.rename import rename_tool
from lsp_server.tools.language.servers import Server, find_servers
from lsp_server.tools.language.symbols import symbol_tool
from lsp_server.tools.tool import Tool, ToolContext

_MOST_ENTRIES = 3000


def language_tools(
    context: ToolContext, pool: LanguagePool, masker: Callable[[], Masker], *, has_editor: bool
) -> tuple[list[Tool], list[Tool]]:
    """Those that read, and those that write. Blocks, and starts no server."""
    if not (servers := [server for server in servers_of(project_in(context)) if not server.fault]):
        return [DIAGNOSTICS] if has_editor else [], []
    asker = Asker(pool, servers, masker)
    return [diagnostics_tool(asker, has_editor=has_editor), symbol_tool(asker)], [rename_tool(asker)]


def servers_of(project: Project) -> list[Server]:
    """Those that the settings name, and those whose language is found near the top of the project. Blocks."""
    found = find_servers(project.settings, project.root, project.environ)
    names = islice(_names(project.root), _MOST_ENTRIES if found else 0)
    samples = {os.path.splitext(name)[1]: name for name in names}.values()  # noqa: PTH122 (a Path is slow)
    return [each for each in found if each.id in project.settings.language_servers or any(map(each.covers, samples))]


def _names(root: Path) -> Iterator[str]:
    folders = [str(root)]
    for folder in folders:
        for entry in disk.listing(folder):
            yield entry.name
            if entry.is_dir(follow_symlinks=False) and entry.name[0] != ".":
                folders += [] if is_ignored_by_default(entry.name, True) else [entry.path]

"""Finds other tools' files of rules and MCP servers, each as a layer of settings."""

import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from pathlib import Path

from lsp_server.config.claude_settings import read_claude_settings
from lsp_server.config.codex_rules import read_rules
from lsp_server.config.disk import Disk
from lsp_server.config.faults import Unreadable
from lsp_server.config.folders import UserDirs
from lsp_server.config.layer import Layer
from lsp_server.config.mcp_json import read_mcp_json
from lsp_server.config.settings import Source

_MANAGED = Path("/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code")
# Files that we know and do not read, for `doctor` to name.
NOT_READ = (
    *(".codex/hooks.json", ".github/hooks", ".cursor/hooks.json", ".cursor/mcp.json", ".cursor/cli.json"),
    *(
        ".cursorignore",
        "opencode.json",
        "opencode.jsonc",
        ".opencode/command",
        ".opencode/commands",
        ".github/chatmodes",
    ),
)

_Reader = Callable[[Layer, str], None]


def foreign_layers(disk: Disk, dirs: UserDirs, folders: Sequence[Path], ignored: Collection[Source]) -> list[Layer]:
    layers = []
    for source, path, in_project, read in _files(disk, dirs, folders):
        if source in ignored:
            continue
        layer = Layer(str(path), in_project, is_foreign=True)
        try:
            if (text := disk.read(path)) is None:
                continue
        except Unreadable as error:
            layer.faults.append(error.fault)
            text = error.legible or ""
        read(layer, text)
        layers.append(layer)
    return layers


def _files(disk: Disk, dirs: UserDirs, folders: Sequence[Path]) -> Iterator[tuple[Source, Path, bool, _Reader]]:
    for place in dict.fromkeys([dirs.codex, *(folder / ".codex" for folder in folders)]):
        try:
            paths = disk.find(place / "rules", ".rules", deep=False)
        except Unreadable:
            paths = [place / "rules"]  # so that reading it says what is wrong
        yield from (("codex_rules", path, place != dirs.codex, read_rules) for path in paths)
    for folder in folders:
        read = partial(read_mcp_json, folder=folder)
        yield "vscode_mcp", folder / ".vscode/mcp.json", True, read
        yield "mcp_json", folder / ".mcp.json", True, read
    personal = partial(read_claude_settings, home=dirs.user, folder=folders[-1])
    for path in (_MANAGED / "managed-settings.json", dirs.claude / "settings.json"):
        yield "claude_settings", path, False, personal
    for folder in folders:
        read = partial(read_claude_settings, home=dirs.user, folder=folder)
        for path in (folder / ".claude" / name for name in ("settings.json", "settings.local.json")):
            if path != dirs.claude / "settings.json":
                yield "claude_settings", path, True, read

"""Whether the user trusts a project: our own record, or else Codex's `[projects]` table."""

import hashlib
import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from lsp_server.config.disk import Disk
from lsp_server.config.faults import Fault, Unreadable
from lsp_server.config.folders import Homes, expand
from lsp_server.config.layer import Layer
from lsp_server.config.spelling import fold


def _record_path(homes: Homes, folder: Path) -> Path:
    """A file for each project, so that two processes never overwrite each other's answers."""
    return homes.state / "trust" / hashlib.sha256(os.fsencode(folder)).hexdigest()


def record(homes: Homes, folder: Path, trusted: bool) -> None:
    path = _record_path(homes, folder)
    homes.state.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write((b"trusted\n" if trusted else b"untrusted\n") + os.fsencode(folder) + b"\n")
    Path(file.name).replace(path)


def decide(disk: Disk, homes: Homes, folders: Sequence[Path], personal: Sequence[Layer]) -> bool | None:
    """`folders` run from the project's root down to the workspace folder. The nearest answer holds."""
    listed = {path: trusted for layer in personal for path, trusted in _listed(layer, homes).items()}
    for folder in reversed(folders):
        with suppress(Unreadable):
            if text := disk.read(_record_path(homes, folder)):
                return text.startswith("trusted\n")
        if str(folder) in listed:
            return listed[str(folder)]
    return None


def _listed(layer: Layer, homes: Homes) -> dict[str, bool]:
    projects, listed = layer.raw.get("projects"), {}
    for path, entry in projects.items() if isinstance(projects, dict) else ():
        if isinstance(entry, dict) and "trust_level" in entry and _is_anchored(path) and "\0" not in path:
            level = fold(str(entry["trust_level"]))
            if level not in ("trusted", "untrusted"):
                layer.faults.append(Fault(("projects", path, "trust_level"), "expected trusted or untrusted"))
            listed[os.path.realpath(expand(path, homes.user, homes.user))] = level == "trusted"
    return listed


def _is_anchored(path: str) -> bool:
    return path.startswith("~") or Path(path).is_absolute()

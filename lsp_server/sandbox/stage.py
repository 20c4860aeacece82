"""Real folders that show a draft to a command, and what the command did to them. Every call may block."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from attrs import Factory, define, frozen

from lsp_server.protocol import limits
from lsp_server.sandbox.layers import Layers


@frozen
class Mount:
    """What belongs at the workspace's path."""

    root: Path
    sources: Sequence[Path]  # lowest first
    writable: bool
    upper: Path | None = None  # takes the writes, with `work`; without it they go to the one source
    work: Path | None = None
    lent: Sequence[Path] = ()  # parts of the real workspace that show through, read-only


@define
class Writes:
    """Removals came first: a path may be removed and then written."""

    removed: list[str] = Factory(list)  # files, or folders with all in them
    files: dict[str, Path] = Factory(dict)
    folders: list[str] = Factory(list)  # made or emptied, so that no written file implies them
    rewritten: set[str] = Factory(set)  # files that are known to have been there before
    too_deep: list[str] = Factory(list)  # folders that were not looked into


def is_too_deep(folder: str) -> bool:
    """As a runaway recursive copy leaves them."""
    too_long = len(os.fsencode(folder)) > limits.COMMAND_FOLDER_PATH_BYTES
    return too_long or folder.count("/") >= limits.COMMAND_FOLDER_DEPTH


class Stage(Protocol):
    def prepare(self, layers: Layers, *, writable: bool) -> Mount: ...

    def writes(self) -> Writes: ...

    def clear(self, writes: Writes) -> None:
        """Drops what is left of the writes."""

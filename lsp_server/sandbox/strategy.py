"""Real folders that show a draft to a command, and what the command did to them. Every call may block."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from attrs import Factory, define, frozen

from lsp_server.drafts.files import File
from lsp_server.protocol import limits
from lsp_server.sandbox.layers import Layers

# What becomes of a command's writes in the workspace. Of `output`, only the ignored files stay.
Kept = Literal["all", "output", "nothing", "refused"]


@frozen
class Mount:
    """What belongs at the workspace's path."""

    root: Path
    sources: Sequence[Path]  # lowest first
    writable: bool
    upper: Path | None = None  # takes the writes, with `work`; without it they go to the one source
    work: Path | None = None
    lent: Mapping[Path, Path] = Factory(dict)  # places where a real file or folder shows through, read-only
    omitted: Sequence[str] = ()  # too large for a copy that nothing can be lent to
    git: "Mount | None" = None  # git's folder, where it lies outside the workspace
    rest: Sequence[Path] = ()  # the repository's other folders, which stay read-only
    caches: Sequence["Mount"] = ()  # private views of tools' folders in the home folder
    unsaved: Mapping[Path, Path] = Factory(dict)  # files outside the workspace, each with its unsaved text


class Base(NamedTuple):
    """A file as the command was shown it. If that is not known, as it is now."""

    file: File | None
    is_known: bool = True


@define
class Writes:
    """Removals came first: a path may be removed and then written."""

    removed: list[str] = Factory(list)  # files, or folders with all in them
    files: dict[str, Path] = Factory(dict)
    folders: list[str] = Factory(list)  # made or emptied, so that no written file implies them
    shown: list[str] = Factory(list)  # files that were on disk for the command, though they may not be now
    too_deep: list[str] = Factory(list)  # folders that were not looked into


def is_too_deep(folder: str) -> bool:
    """As a runaway recursive copy leaves them."""
    too_long = len(os.fsencode(folder)) > limits.COMMAND_FOLDER_PATH_BYTES
    return too_long or folder.count("/") >= limits.COMMAND_FOLDER_DEPTH


def is_opaque(folder: str) -> bool:
    """Whether overlayfs has marked it as replacing the folder below."""
    if sys.platform == "linux":
        with suppress(OSError):
            return os.getxattr(folder, "user.overlay.opaque", follow_symlinks=False) == b"y"
    return False


class MountStrategy(Protocol):
    def prepare(self, layers: Layers, *, writable: bool) -> Mount: ...

    def observe(self, ended: Callable[[], bool]) -> None:
        """Called now and then while the command runs."""

    def writes(self) -> Writes: ...

    def base(self, path: str, new: File | None) -> Base:
        """Of a file that came from the disk, and that the command left as `new`."""

    def clear(self, writes: Writes) -> None:
        """Once the writes have been taken, or are not wanted."""

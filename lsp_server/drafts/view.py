"""What someone sees of a workspace folder. Every call here may block on the disk."""

import errno
import os
from pathlib import Path
from typing import Protocol

from lsp_server.drafts.buffers import Buffer, Buffers
from lsp_server.drafts.encodings import as_on_disk
from lsp_server.drafts.files import File, FileTooLarge, read_file
from lsp_server.protocol.text import line_ends, readable, with_line_ends

_MOST_LINKS = 40


class View(Protocol):
    """Paths are relative to `root`, with `/`, and links are already resolved: see `resolve`."""

    @property
    def root(self) -> Path: ...

    def read(self, path: str) -> File | None: ...

    def link_target(self, path: str) -> str | None: ...

    def overlay(self) -> dict[str, File | None]:
        """Every path where this view may differ from the disk. None is a deletion."""


class UserView:
    """Buffers over disk."""

    def __init__(self, root: Path, buffers: Buffers) -> None:
        self.root = root
        self.buffers = buffers

    def read(self, path: str) -> File | None:
        return self.read_with_buffer(path)[0]

    def read_with_buffer(self, path: str) -> tuple[File | None, Buffer | None]:
        buffer = self.buffers.open.get(self.root / path)
        return as_saved(buffer, read_file(self.root / path)), buffer

    def is_unsaved(self, path: str) -> bool:
        try:
            return has_unsaved_text(self.buffers.open.get(self.root / path), read_file(self.root / path))
        except OSError:
            return False

    def link_target(self, path: str) -> str | None:
        return link_on_disk(self.root / path)

    def overlay(self) -> dict[str, File | None]:
        unsaved: dict[str, File | None] = {}
        for path, buffer in self.buffers.open.items():
            if path.is_relative_to(self.root):
                try:
                    on_disk = read_file(path)
                except (FileTooLarge, PermissionError):
                    continue
                if (file := as_saved(buffer, on_disk)) != on_disk:
                    unsaved[path.relative_to(self.root).as_posix()] = file
        return unsaved


def as_saved(buffer: Buffer | None, on_disk: File | None) -> File | None:
    """The file as it would be if the buffer were saved: a buffer has no BOM, and Eglot's has no CR."""
    if buffer is None or buffer.outdated or (on_disk is None and buffer.is_unchanged):
        return on_disk
    text = readable(buffer.text).removeprefix("\ufeff")
    if on_disk and not on_disk.is_link and not on_disk.is_utf8:
        if not on_disk.is_text or buffer.is_unchanged:
            return on_disk
        text = as_on_disk(text, buffer.saved) if buffer.saved else text
    if on_disk is None or on_disk.is_link:
        return File(text.encode())
    saved = on_disk.text
    if text == saved or ("\r" in saved and with_line_ends(text, "\n") == with_line_ends(saved, "\n")):
        return on_disk
    if "\r" not in text and set(line_ends(saved)) == {"\r\n"}:
        text = with_line_ends(text, "\r\n")
    return on_disk.with_text(text)


def has_unsaved_text(buffer: Buffer | None, on_disk: File | None) -> bool:
    if buffer and on_disk and not on_disk.is_link and not on_disk.is_text:
        return not buffer.is_unchanged  # as in UTF-16, where no view can show it
    return as_saved(buffer, on_disk) != on_disk


def link_on_disk(path: Path) -> str | None:
    try:
        return os.readlink(path)  # noqa: PTH115 (Path would tidy the target)
    except OSError:
        return None


def resolve(view: View, given: str, *, follow_last: bool = True) -> Path:
    """The real, absolute path, through the view's own links. A link is resolved before a `..` that follows it."""
    if "\0" in given:
        raise OSError(errno.EINVAL, "a path cannot hold a NUL character")
    start = Path(given)
    here = Path(start.anchor) if start.is_absolute() else view.root
    ahead, links = list(reversed(start.parts[bool(start.anchor) :])), 0
    while ahead:
        part = ahead.pop()
        step = here.parent if part == ".." else here / part
        inside = relative(view, step)
        target = None
        if part != ".." and (ahead or follow_last):
            target = view.link_target(inside) if inside else link_on_disk(step)
        if target is None:
            here = step
            continue
        if (links := links + 1) > _MOST_LINKS:
            raise OSError(errno.ELOOP, "too many levels of links", given)
        jump = Path(target)
        here = Path(jump.anchor) if jump.is_absolute() else here
        ahead.extend(reversed(jump.parts[bool(jump.anchor) :]))
    return here


def folders_of(path: str) -> list[str]:
    """Those that lead to it, from the top down."""
    parts = path.split("/")
    return ["/".join(parts[:count]) for count in range(1, len(parts))]


def relative(view: View, real: Path) -> str | None:
    """None outside the workspace folder, and the empty string for the folder itself."""
    depth = len(view.root.parts)
    return "/".join(real.parts[depth:]) if real.parts[:depth] == view.root.parts else None

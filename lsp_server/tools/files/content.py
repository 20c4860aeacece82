"""A file's text for reading and searching, in pieces if it is too large to hold."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from anyio import from_thread

from lsp_server.drafts.checkout import skipped_file
from lsp_server.drafts.files import File, FileTooLarge
from lsp_server.drafts.view import View
from lsp_server.protocol import limits
from lsp_server.protocol.text import BOM, decode, readable
from lsp_server.tools.files.access import ResolvedPath
from lsp_server.tools.walk import view_beside


def as_shown(text: str) -> str:
    """As a model sees it: one kind of line end, and U+FFFD for each byte that is not UTF-8."""
    return readable(text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text)


class Content(NamedTuple):
    file: File  # only the start, if `huge`
    size: int
    huge: Path | None = None

    def pieces(self) -> Iterator[str]:
        """As shown. A piece ends with its line, unless that line alone is over a MiB."""
        if not self.huge:
            yield as_shown(self.file.text)
            return
        with self.huge.open("rb") as stream:
            bom = BOM
            while data := stream.read(limits.MIB) + stream.readline(limits.MIB):
                from_thread.check_cancelled()
                yield as_shown(decode(data).removeprefix(bom))
                bom = ""


def content_of(view: View, place: ResolvedPath) -> Content | None:
    """None for anything but a plain file."""
    if (path := place.inside) is None:
        view, path = view_beside(view, place.real.parent), place.real.name
        if place.real not in view.buffers.open:
            return _on_disk(place.real)
    try:
        file = view.read(path) or skipped_file(place.real)
    except FileTooLarge as error:
        return _on_disk(Path(error.filename))
    return Content(file, len(file.data)) if file and not file.is_link else None


def _on_disk(path: Path) -> Content | None:
    try:
        status = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    if not stat.S_ISREG(status.st_mode):
        return None
    huge = status.st_size > limits.FILE_BYTES
    # Some of the kernel's files look plain, yet wait for input or never end.
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | getattr(os, "O_NONBLOCK", 0))) as stream:
        data = stream.read(limits.MIB if huge else status.st_size or limits.MIB) or b""
    return Content(File(data), max(status.st_size, len(data)), path if huge else None)

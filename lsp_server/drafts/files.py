"""A file's content as plain data, and reading it from disk."""

import errno
import hashlib
import os
import stat
from functools import cached_property
from pathlib import Path

from attrs import field, frozen

from lsp_server.protocol import limits
from lsp_server.protocol.text import BOM, decode, encode, line_ends, readable

PLAIN_MODE = stat.S_IFREG | 0o644
LINK_MODE = stat.S_IFLNK | 0o777


class FileTooLarge(OSError):
    def __init__(self, path: Path, size: int) -> None:
        limit = limits.FILE_BYTES // limits.MIB
        super().__init__(errno.EFBIG, f"{size:,} bytes is past the limit of {limit} MiB a file", str(path))


@frozen(cache_hash=True)
class File:
    data: bytes = field(repr=lambda data: repr(data[:200]))  # of a link: its target
    mode: int = PLAIN_MODE

    @cached_property
    def digest(self) -> str:
        return hashlib.blake2b(self.data, digest_size=16).hexdigest()

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)

    @cached_property
    def is_text(self) -> bool:
        return not self.is_link and b"\0" not in self.data

    @cached_property
    def is_utf8(self) -> bool:
        return self.is_text and (self.data.isascii() or readable(text := self.text) == text)

    @property
    def text(self) -> str:
        """Without the BOM, as an editor's buffer has it."""
        return decode(self.data).removeprefix(BOM)

    @property
    def bom(self) -> str:
        return BOM if self.data.startswith(encode(BOM)) else ""

    @property
    def survives_an_editor(self) -> bool:
        """Editors damage what is binary, not UTF-8, or of mixed or lone-CR line ends."""
        return self.is_utf8 and set(line_ends(self.text)) in (set(), {"\n"}, {"\r\n"})

    def with_text(self, text: str) -> "File":
        """Keeps the BOM and the mode."""
        return File(encode(self.bom + text), self.mode)


def read_file(path: Path) -> File | None:
    """Never follows a link. None for what is missing, a folder, a pipe or a device."""
    try:
        status = path.lstat()
        if stat.S_ISLNK(status.st_mode):
            return File(os.fsencode(os.readlink(path)), LINK_MODE)  # noqa: PTH115 (Path would tidy the target)
        if not stat.S_ISREG(status.st_mode):
            return None
        if status.st_size > limits.FILE_BYTES:
            raise FileTooLarge(path, status.st_size)
        return File(path.read_bytes(), status.st_mode)
    except (FileNotFoundError, NotADirectoryError):
        return None

"""Keeps the bytes of a file that is not UTF-8, without ever guessing which encoding it has.

An editor shows such a file decoded. All that we go by is which of the editor's lines stood for which bytes.
"""

import codecs
import re

from lsp_server.drafts.buffers import Buffer, Saved
from lsp_server.drafts.files import File
from lsp_server.protocol.text import bare, bare_lines, readable, split_lines

# With the next byte, which in Shift-JIS, GBK and Big5 can be the second half of a character.
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+[@-~]?")
_WIDE_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


def could_show(text: str, file: File) -> bool:
    """Whether an editor's text may be this file, which is not UTF-8, decoded."""
    if not file.is_text:
        return True
    shown, lines = (bare_lines(split_lines(each)) for each in (text, file.text))
    pairs = zip(shown, lines, strict=False)
    return len(shown) == len(lines) and all(a == b or not (a.isascii() or b.isascii()) for a, b in pairs)


def as_on_disk(text: str, saved: Saved) -> str:
    """An editor's text, with the file's bytes in each line that it had when saved."""
    return _translated(text, _line_map(saved.text, saved.file.text))


def as_in_buffer(text: str, buffer: Buffer) -> str | None:
    """The reverse. None if the editor could not be given a line, or has already lost the file's bytes."""
    if buffer.saved is None or "\ufffd" in buffer.text:
        return None
    known = _line_map(buffer.text, buffer.text) | _line_map(buffer.saved.file.text, buffer.saved.text)
    is_known = all(line.isascii() or line in known for line in bare_lines(split_lines(text)))
    return _translated(text, known) if is_known else None


def refusal_of_edit(before: File | None, after: File) -> str | None:
    """Why a model's text cannot go into this file, if it cannot."""
    if before is None or before.is_link or before.is_utf8:
        return None
    if before.data.startswith(_WIDE_BOMS):
        return "it is UTF-16 or UTF-32, and the file tools write only UTF-8. Use a program that knows its encoding"
    if not before.is_text:
        return "it is binary, or text in a wide encoding. If you mean to replace it with UTF-8 text, delete it first"
    if _new_runs(before, after):
        return (
            "it is not UTF-8, and this would change or add characters outside ASCII, whose bytes there are unknown."
            " Keep to ASCII, or use a program that knows its encoding"
        )
    return None


def refusal_of_command(before: File | None, after: File | None) -> str | None:
    """A command may write in the file's own encoding, or convert all of it. It may not mix UTF-8 in."""
    if before is None or after is None or before.is_link or before.is_utf8 or after.is_utf8:
        return None
    if before.data.startswith(_WIDE_BOMS):
        tail = after.data.removeprefix(before.data) if after.data.startswith(before.data) else b""
        is_mixed = b"\n" in tail and b"\0" not in tail
    else:
        is_mixed = before.is_text and after.is_text and any(readable(run) == run for run in _new_runs(before, after))
    return "the file is not UTF-8, and the command mixed UTF-8 into it" if is_mixed else None


def _new_runs(before: File, after: File) -> set[str]:
    return set(_NOT_ASCII.findall(after.text)).difference(_NOT_ASCII.findall(before.text))


def _line_map(source: str, target: str) -> dict[str, str]:
    pairs = zip(bare_lines(split_lines(source)), bare_lines(split_lines(target)), strict=False)
    return {old: new for old, new in pairs if not old.isascii()}


def _translated(text: str, lines: dict[str, str]) -> str:
    return "".join(lines.get(bare(line), bare(line)) + line[len(bare(line)) :] for line in split_lines(text))

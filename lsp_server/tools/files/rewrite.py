"""Puts a model's text into a file. The model sees neither line ends nor bytes that are not UTF-8, so those stay."""

import re
from bisect import bisect_left
from collections.abc import Iterable

from lsp_server.drafts.diff import diff
from lsp_server.drafts.encodings import refusal_of_edit
from lsp_server.drafts.files import File
from lsp_server.protocol.text import BOM, bare, bare_lines, readable, split_lines, usual_line_end
from lsp_server.tools.files.access import check_size, checked
from lsp_server.tools.files.content import as_shown
from lsp_server.tools.tool import ToolError

Replacement = tuple[int, int, str]  # a start and an end in the text as shown, and what goes there

_WORD = re.compile(r"\w+|.", re.DOTALL)


def check_encoding(path: str, before: File | None, after: File) -> None:
    if why := refusal_of_edit(before, after):
        raise ToolError(f"Nothing was changed in {path}: {why}.")


def replaced(file: File, replacements: Iterable[Replacement]) -> tuple[File, int]:
    """The new file, and the number of replacements."""
    text = file.text
    line_end = usual_line_end(text) or "\n"
    doubled = [match.start() - count for count, match in enumerate(re.finditer("\r\n", text))]
    parts: list[str] = []
    done = size = 0
    for shown_start, shown_end, new in replacements:
        start, end = (at + bisect_left(doubled, at) for at in (shown_start, shown_end))
        parts += text[done:start], _restored(text[start:end], new, line_end)
        done, size = end, size + len(new)
        check_size(size)
    return checked(file.with_text("".join(parts) + text[done:])), len(parts) // 2


def rewritten(file: File | None, content: str) -> File:
    check_size(len(content))
    content = readable(content)
    if file is None or not file.is_text:
        return checked(File(content.encode(), file.mode) if file and not file.is_link else File(content.encode()))
    old = file.text
    content = content.removeprefix(BOM) if file.bom else content
    line_end = usual_line_end(old) or usual_line_end(content) or "\n"
    return checked(file.with_text(_restored(old, _with_final_newline_of(as_shown(old), as_shown(content)), line_end)))


def _with_final_newline_of(old: str, new: str) -> str:
    """Numbered lines do not show the final newline. It changes only with the last line, or as the only change."""
    old_body, new_body = old.removesuffix("\n"), new.removesuffix("\n")
    last = old_body.rpartition("\n")[2]
    if last and old_body != new_body and last == new_body.rpartition("\n")[2]:
        return new_body + old[len(old_body) :]
    return new


def _restored(old: str, new: str, line_end: str) -> str:
    """`new`, with what `old` has in the places that a model cannot see."""
    new = as_shown(new)
    if readable(old) == old and old == as_shown(old).replace("\n", line_end):
        return new.replace("\n", line_end)
    old_lines, new_lines = split_lines(old), split_lines(new)
    old_texts, texts = bare_lines(old_lines), bare_lines(new_lines)
    old_ends = [line[len(bare(line)) :] or line_end for line in old_lines]
    result: list[tuple[str, str]] = []
    done = 0
    for span in diff([readable(text) for text in old_texts], texts):
        result += zip(old_texts[done : span.start], old_ends[done : span.start], strict=True)
        fresh = texts[span.new_start : span.new_end]
        if any("\ufffd" in text for text in fresh):
            fresh = _with_bytes_of("\n".join(old_texts[span.start : span.end]), "\n".join(fresh)).split("\n")
        result += zip(fresh, old_ends[span.start : span.end] + [line_end] * len(fresh), strict=False)
        done = span.end
    result += zip(old_texts[done:], old_ends[done:], strict=True)
    lines = [text + end for text, end in result]
    for index in range(1, len(lines)):
        if lines[index] == "\n" and lines[index - 1].endswith("\r"):
            lines[index] = "\r\n"  # or the two ends would read as one
    if lines and not new.endswith("\n"):
        lines[-1] = bare(lines[-1])
    return _with_moved_lines(old_texts, lines)


def _with_bytes_of(old: str, new: str) -> str:
    old_words, words = _WORD.findall(old), _WORD.findall(new)
    parts, done = [], 0
    for span in diff([readable(word) for word in old_words], words):
        parts += old_words[done : span.start] + words[span.new_start : span.new_end]
        done = span.end
    return "".join(parts + old_words[done:])


def _with_moved_lines(old_texts: list[str], lines: list[str]) -> str:
    """To the diff, a line that moved is new. It still gets its own bytes back."""
    known = {readable(text): text for text in old_texts if not text.isascii()}
    return "".join(known.get(bare(line), bare(line)) + line[len(bare(line)) :] for line in lines)

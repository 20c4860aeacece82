"""Tells a whole file from a part of one, so that a snippet never replaces the rest."""

import re

from rapidfuzz import fuzz
from rapidfuzz.distance import Indel

from lsp_server.protocol.text import split_lines

_DEFINITION = re.compile(
    r"\s*+(?:(?:export|default|pub|public|private|static|async|local) )*+"
    r"(?:def|class|function|func|fn|struct|enum|interface|trait|impl) +(\w+)"
)
_COMMENT = re.compile(r"(?:#+|//+|--|;+|\{?/\*+|<!--|\[|\(|(?=\.\.\.|…))(.*)")
_ELISION = re.compile(
    r"^\W*(?:\.\.\.|…)|\b(?:rest|remainder) of (?:the |your )?(?:\w+ )?(?:file|code|class|module|function|method|impl)"
    r"|\b(?:existing|other|previous|remaining|original) (?:code|functions|methods|imports|content|tests)\b"
    r"|\b(?:rest|code|else|is|are|remains?|stays?) (?:unchanged|the same|omitted)\W*$|^\W*(?:unchanged|same as before)",
    re.IGNORECASE,
)
_SMALLEST_SHARE = 0.6
_MOST_SAVED_LINES = 8
_ALIKE = 60


def why_partial(old: str, new: str) -> str | None:
    """None if `new` can stand for all of `old`. In doubt it cannot: a removal can be said with search and replace."""
    before, after = _filled(old), _filled(new)
    known = {line.strip() for line in before}
    for line in map(str.strip, after):
        if line not in known and _is_elision(line, replaces_code=len(after) < len(before)):
            return f"it leaves lines out at `{line[:80]}`"
    if not before:
        return None
    if not after:
        return "it is empty"
    if _indent(after[0]) > _indent(before[0]):
        return "it starts in the middle"
    had, has = _defined(before), _defined(after)
    if len(has) < len(had) and (lost := [name for name in had if name not in has]):
        return f"it lacks `{lost[0]}`"
    if len(before) - len(after) >= 2 and len(after) < _SMALLEST_SHARE * len(before):
        return f"it has {len(after)} of {len(before)} lines"
    kept = Indel.opcodes(before, after).as_matching_blocks()[:-1]
    if kept and _is_dropped(kept[0].a, kept[0].b):
        return "it lacks the first lines"
    if kept and _is_dropped(len(before) - kept[-1].a - kept[-1].size, len(after) - kept[-1].b - kept[-1].size):
        return "it lacks the last lines"
    return None


def resembles(old: str, new: str) -> bool:
    return bool(fuzz.ratio(old, new, score_cutoff=_ALIKE))


def redefined(old: str, new: str) -> str | None:
    """If `new` is one whole function or class that `old` has exactly once, its text in `old`."""
    lines, given = split_lines(old), split_lines(new.strip("\n"))
    header = _DEFINITION.match(given[0]) if given else None
    if not header or _definition_end(given, 0) != len(given):
        return None
    starts = [n for n, line in enumerate(lines) if (found := _DEFINITION.match(line)) and found[0] == header[0]]
    if len(starts) != 1:
        return None
    definition = "".join(lines[starts[0] : _definition_end(lines, starts[0])])
    return None if why_partial(definition, new) else definition


def without_copied_start(old: str, new: str) -> str:
    """A small model often copies a file up to the definition that it changes, and stops after that."""
    lines = split_lines(new)
    last = max((n for n, line in enumerate(lines) if not _indent(line) and _DEFINITION.match(line)), default=0)
    start = "".join(lines[:last])
    return new.removeprefix(start) if old.startswith(start) else new


def _is_dropped(old_lines: int, new_lines: int) -> bool:
    """Whether one end of a file was left out, rather than rewritten."""
    return old_lines - new_lines >= (_MOST_SAVED_LINES if new_lines else 2)


def _definition_end(lines: list[str], start: int) -> int:
    depth, end = _indent(lines[start]), start + 1
    for n in range(start + 1, len(lines)):
        if text := lines[n].strip():
            if _indent(lines[n]) < depth or (_indent(lines[n]) == depth and not re.match(r"[{})\]]|end\b", text)):
                break
            end = n + 1
    return end


def _is_elision(line: str, *, replaces_code: bool) -> bool:
    if line in ("...", "…"):  # also a Python statement
        return replaces_code
    if re.match(r"[\[(]?\.\.\.[\w\[({]", line) and not re.fullmatch(r"\.\.\.\w+(?: \w+)+\W*|\.\.\.\w+\.\.\.", line):
        return False  # JavaScript's spread
    comment = _COMMENT.match(line[:200].removeprefix("pass").lstrip())
    return bool(comment and _ELISION.search(comment[1]))


def _filled(text: str) -> list[str]:
    return [line.rstrip() for line in split_lines(text) if line.strip()]


def _defined(lines: list[str]) -> list[str]:
    return [found[1] for line in lines if (found := _DEFINITION.match(line))]


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())

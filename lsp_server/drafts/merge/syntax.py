"""Asks a parser whether a merge is what its two sides add up to."""

import ast
import importlib
import re
import warnings
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import accumulate, islice
from typing import TYPE_CHECKING

from lsp_server.drafts.merge.languages import PYTHON, Language
from lsp_server.protocol import limits
from lsp_server.protocol.text import encode

if TYPE_CHECKING:
    import tree_sitter

MOST_CHARACTERS = limits.MIB
_NEAR_LINES = 3
_CODE = re.compile(r"\s*[^\s#/*]")
_PAIRS = (("(", ")"), ("[", "]"), ("{", "}"), ("/*", "*/"))
_QUOTES = ('"""', "'''", "`")
_PAIRED = re.compile("|".join(map(re.escape, [*_QUOTES, *(mark for pair in _PAIRS for mark in pair)])))
_MERE_BRACKETS = "parenthesized_expression"
_STRING = re.compile(r"(?<!concatenated_)string(?:_literal)?$|template_literal_type")
_BLOCKS = {"module", "program", "source_file", "translation_unit", "statement_block", "compound_statement"}


def breaks(agent: str, user: str, merged: str, language: Language) -> bool:
    """Whether both sides parse, and the merge does not."""
    if not language.grammar or len(merged) > MOST_CHARACTERS:
        return False
    # Python's grammar in tree-sitter passes wrong indentation, and our own Python may be older than the project's.
    if language is PYTHON and _compiles(user):
        if _compiles(merged):
            return False
        if _compiles(agent):
            return True
    grammar = language.grammar
    return not _has_error(user, grammar) and _has_error(merged, grammar) and not _has_error(agent, grammar)


def parses(text: str, language: Language) -> bool:
    """False, too, where no parser is asked."""
    return language.grammar is not None and len(text) <= MOST_CHARACTERS and not _has_error(text, language.grammar)


def trimmed(base: str, versions: Sequence[str], language: Language) -> Sequence[str]:
    """Without the distant top-level statements that all share with `base`, since a whole file is slow to parse."""
    if not (language.grammar and len(base) <= MOST_CHARACTERS and (starts := _statements(base, language.grammar))):
        return versions
    first = bisect_left(starts, True, key=lambda at: not all(text.startswith(base[:at]) for text in versions))
    last = bisect_left(starts, True, key=lambda at: all(text.endswith(base[at:]) for text in versions))
    first, last = min(first, last) - _NEAR_LINES, max(first, last) + _NEAR_LINES
    head, tail = starts[first] if first > 0 else 0, len(base) - starts[last] if last < len(starts) else 0
    if not (head or tail) or any(head + tail > len(text) for text in versions):
        return versions
    parts = [text[head : len(text) - tail] for text in versions]
    return parts if all(parses(part, language) for part in parts) else versions  # or what is cut off may matter


def near(lines: Sequence[str], start: int, end: int) -> tuple[int, int]:
    """These lines with a few of code on each side. Changes further apart, each whole in itself, need no parser."""
    return _widened(lines, start, end, _NEAR_LINES)


def beside(lines: Sequence[str], start: int, end: int) -> tuple[int, int]:
    """These lines with the blank lines and comments around them."""
    return _widened(lines, start, end, 0)


def _widened(lines: Sequence[str], start: int, end: int, count: int) -> tuple[int, int]:
    def last_of(numbers: range, otherwise: int) -> int:
        return next(islice((n for n in numbers if _CODE.match(lines[n])), count, None), otherwise)

    return last_of(range(start - 1, -1, -1), -1) + 1, last_of(range(end, len(lines)), len(lines))


def reaches_far(old: Sequence[str], new: Sequence[str]) -> bool:
    """Whether a change opens or closes something, so that it bears on how distant lines parse."""
    before, after = (Counter(_PAIRED.findall("\n".join(lines))) for lines in (old, new))
    after.subtract(before)
    return any(after[one] != after[two] for one, two in _PAIRS) or any(after[quote] % 2 for quote in _QUOTES)


def adds_up(base: str, agent: str, user: str, merged: str, language: Language, *, in_any_block: bool = False) -> bool:
    """Whether the merge has as many nodes of each kind as the two changes explain.

    It has not if a comment swallows code, a string ends elsewhere, or an operator binds to other operands.
    With `in_any_block`, a statement at the top of the file counts as one in a block, so that it may have been wrapped.
    """
    if not language.grammar:
        return True
    if len(merged) > MOST_CHARACTERS:
        return False
    old, ours, theirs, both = (_nodes(text, language.grammar) for text in (base, agent, user, merged))
    excess = Counter[tuple[str, str]]()
    for nodes, sign in ((old, 1), (both, 1), (ours, -1), (theirs, -1)):
        for (kind, parent), count in nodes.items():
            excess[kind, "block" if in_any_block and parent in _BLOCKS else parent] += sign * count
    return not any(excess.values())


def string_rows(text: str, language: Language) -> Iterator[tuple[int, int]]:
    """The first and the last line of each string that has several, but for docstrings."""
    ahead = [_parse(text, language.grammar).root_node] if language.grammar else []
    while ahead:
        node = ahead.pop()
        if (first := node.start_point[0]) == (last := node.end_point[0]):
            continue
        if not _STRING.search(node.type):
            ahead += node.named_children
        elif not (language is PYTHON and node.parent and node.parent.type in ("expression_statement", "block")):
            yield first, last


@lru_cache(maxsize=8)
def _compiles(text: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(encode(text))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


@lru_cache(maxsize=8)
def _has_error(text: str, grammar: str) -> bool:
    return _parse(text, grammar).root_node.has_error


@lru_cache(maxsize=8)
def _statements(text: str, grammar: str) -> list[int]:
    """Where those at the top of the file begin. None do in a text with errors."""
    root, rows = _parse(text, grammar).root_node, [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
    points = () if root.has_error else (node.start_point for node in root.named_children if not node.is_extra)
    return [rows[row] for row, column in points if column == 0]


@lru_cache(maxsize=8)
def _nodes(text: str, grammar: str) -> Counter[tuple[str, str]]:
    """Each kind, with its parent's. A comment has none, since it hangs wherever the layout puts it."""
    counts = Counter[tuple[str, str]]()
    tree = _parse(text, grammar)
    ahead = [(tree.root_node, "")]
    while ahead:
        node, parent = ahead.pop()
        if (kind := node.type) != _MERE_BRACKETS and kind != "line_continuation":
            counts[kind, "" if node.is_extra else parent] += 1
        ahead += ((child, parent if kind == _MERE_BRACKETS else kind) for child in node.named_children)
    return counts


def _parse(text: str, grammar: str) -> "tree_sitter.Tree":
    import tree_sitter

    return tree_sitter.Parser(_load(grammar)).parse(encode(text))


@cache
def _load(grammar: str) -> "tree_sitter.Language":
    import tree_sitter

    module, _, function = grammar.partition(":")
    return tree_sitter.Language(getattr(importlib.import_module(module), function)())
